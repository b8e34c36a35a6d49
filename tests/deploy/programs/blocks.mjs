// Cuts the signals of TWO_RATES at random, and prints what the processor makes of them. Both are JSON.

import assert from "node:assert/strict";
import { readFileSync } from "node:fs";

import { load } from "../model.mjs";

const { x, z, gain, cuts } = JSON.parse(readFileSync(process.argv[2]));
const model = await load();
assert.throws(() => model.processor(), /input 'gain' is missing/);
assert.throws(() => model.processor({ maxBlock: -1 }), /whole numbers/);

const processor = model.processor({ maxBlock: 100, fixed: { gain: 1 } });
processor.process({ x: x.slice(0, 9), z: z.slice(0, 2) });
processor.reset();
processor.set({ gain });
assert.throws(() => processor.process({ x: x.slice(0, 8), z: [1] }), /must be 2 long to keep in step; not 1/);
assert.throws(() => processor.process({ x, z }), /longer than maxBlock/);

const blocks = cuts.map(([a, b]) => processor.process({ x: x.slice(a, b), z: z.slice(a >> 2, b >> 2) }));
blocks.push(processor.flush());
const whole = (name) => blocks.flatMap((block) => [...block[name].data]).slice(processor.delays[name]);
console.log(JSON.stringify([whole("y"), whole("v"), [...processor.result("all").data]]));
processor.dispose();
assert.throws(() => processor.processInPlace(4), /disposed/);
