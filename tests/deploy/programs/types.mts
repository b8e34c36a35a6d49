// What the types of a streamable audio model with a `gain` allow, and what they forbid.

import { createNode, load } from "../model.mjs";

const model = await load();
const processor = model.processor({ maxBlock: 128, fixed: { gain: 2 } });
const samples: Float32Array = processor.process(new Float32Array(256)).y.data;
const count: BigInt64Array | undefined = model.stream().get("stream.position")?.data;
const node: AudioWorkletNode = await createNode(new AudioContext(), { fixed: { gain: [2] } });
processor.process({ x: { data: samples, shape: [1, 2, 128] } });

// @ts-expect-error
model.processor();
// @ts-expect-error
processor.process({ x: new Int16Array(256) });
// @ts-expect-error
processor.flush().z;
// @ts-expect-error
model.stream().get("x");
// @ts-expect-error
model.run({ x: samples });
