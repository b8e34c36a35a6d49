// Times a built module beside onnxruntime-web, on the first call of its recording, and prints JSON.
//
//     node webassembly.mjs BUILT_MODULE MODEL.onnx FOLDER_OF_NODE_MODULES SECONDS

import { readFile } from "node:fs/promises";
import { createRequire } from "node:module";
import { pathToFileURL } from "node:url";

const ROUNDS = 7;

const [built, file, packages] = process.argv.slice(2, 5).map((path) => pathToFileURL(path));
const seconds = Number(process.argv[5]);

const { load } = await import(built);
const { difference, readRecording } = await import(new URL("example/recording.mjs", built));
const model = await load();
const [{ inputs }] = await readRecording(new URL("example/recording.bin", built), model);

const ort = createRequire(`${packages}/`)("onnxruntime-web");
Object.assign(ort.env.wasm, { numThreads: 1 });
const session = await ort.InferenceSession.create(await readFile(file), { executionProviders: ["wasm"], logSeverityLevel: 3 });
const feeds = Object.fromEntries(model.inputs.map(({ name, dtype }) => [name, new ort.Tensor(dtype, inputs[name].data, inputs[name].shape)]));

/** The median of its calls, in seconds. */
async function burst(call, duration) {
  const times = [];
  for (const end = performance.now() + 1000 * duration; performance.now() < end || times.length < 2; ) {
    const start = performance.now();
    await call();
    times.push((performance.now() - start) / 1000);
  }
  return times.sort((a, b) => a - b)[times.length >> 1];
}

const contenders = { ours: () => model.run(inputs), theirs: () => session.run(feeds) };
const result = { ours: Infinity, theirs: Infinity };
for (const call of Object.values(contenders)) {
  // The engine optimises what is hot, in the background. Wait until that has stopped paying.
  for (let best = Infinity, idle = 0; idle < 4; ) {
    const time = await burst(call, 0.5);
    idle = time < 0.95 * best ? 0 : idle + 1;
    best = Math.min(best, time);
  }
}
for (let round = 0; round < ROUNDS; round++) {
  for (const [name, call] of Object.entries(contenders)) result[name] = Math.min(result[name], await burst(call, seconds / ROUNDS));
}

const [ours, theirs] = [contenders.ours(), await contenders.theirs()];
const gaps = model.outputs.map((port) => difference(port, ours[port.name], { data: theirs[port.name].data, shape: theirs[port.name].dims }));
console.log(JSON.stringify({ ...result, difference: Math.min(Math.max(...gaps), Number.MAX_VALUE) }));
