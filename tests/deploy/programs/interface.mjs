// The interface of a built module, and what it refuses. The model is ACCUMULATOR.

import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { fileURLToPath } from "node:url";

import { ArgandError, load, loadSync } from "../model.mjs";

const refuses = (call, message, status = "INVALID_ARGUMENT") => assert.throws(call, { name: "ArgandError", message, status });
const floats = (...numbers) => Float32Array.from(numbers);
const file = new URL("../model.wasm", import.meta.url);

const model = await load();
assert.deepEqual(model.state, { h: "h_next" });
assert.deepEqual(model.inputs[0], { name: "x", dtype: "float32", shape: ["batch", 2] });
assert.deepEqual(WebAssembly.Module.imports(new WebAssembly.Module(readFileSync(file))), []);

const usual = { x: [1, 2, 3, 4], h: { data: floats(10, 20, 30, 40), dims: [2, 2] }, at: 1 };
const first = model.run(usual);
const large = new Float32Array(6_000_000).fill(1); // The memory grows.
assert.equal(model.run({ x: large, h: large, at: 0n }).y.data.at(-1), 2);
assert.deepEqual(first.y, { data: floats(22, 44), shape: [2] });
for (const other of [loadSync(readFileSync(file)), await load(fileURLToPath(file)), await load(new Response(readFileSync(file)))]) {
  assert.deepEqual(other.run(usual), first);
}

refuses(() => model.run({ x: [1, 2], h: [1, 2] }), "input 'at' is missing");
refuses(() => model.run({ ...usual, z: 1 }), "'z' is not an input here. They are 'x', 'h', 'at'");
refuses(() => model.run([1, 2]), /go in an object/);
refuses(() => model.run({ ...usual, x: [1, 2, 3] }), "input 'x' takes float32[batch, 2], and is given 3 numbers for the shape [1, 2]");
refuses(() => model.run({ ...usual, x: { data: usual.x, shape: [1, 4] } }), /is given the shape \[1, 4\]/);
refuses(() => model.run({ ...usual, x: new Float64Array(4) }), /a Float64Array. Give a Float32Array/);
refuses(() => model.run({ ...usual, x: [[1, 2], [3, 4]] }), /nested/);
for (const at of [0.5, "1", null, NaN, 2n ** 63n]) refuses(() => model.run({ ...usual, at }), /input 'at' takes int64\[\], and is given/);
refuses(() => model.run({ ...usual, x: [1, 2] }), "batch is 1 in input 'x', but 2 in input 'h'");
refuses(() => model.run({ ...usual, at: 2 }), /index that is out of range/);
refuses(() => model.run({ x: [], h: [], at: 0 }), /not built for these sizes/, "UNSUPPORTED_SHAPE");
refuses(() => model.processor(), /streamable/);
const nothing = Uint8Array.of(0, 0x61, 0x73, 0x6d, 1, 0, 0, 0);
await assert.rejects(load(nothing), (error) => error instanceof ArgandError && /not the model.wasm/.test(error.message));

const stream = model.stream();
const step = (each, at = 1) => [...each.step({ x: [1, 2], at }).y.data];
assert.equal(stream.get("h"), null);
assert.deepEqual(stream.step({ x: [1, 2], at: 1 }), { y: { data: floats(2), shape: [1] } });
const fork = stream.fork();
stream.prepare({ x: [0, 0], at: 0 });
refuses(() => step(stream, 7), /out of range/);
assert.deepEqual([step(stream), step(stream), step(fork)], [[4], [6], [4]]);
stream.set("h", [NaN, 100]);
assert.equal(stream.recover(), 1);
assert.deepEqual(stream.get("h"), { data: floats(0, 100), shape: [1, 2] });
stream.reset();
assert.deepEqual(step(stream), [2]);
refuses(() => stream.get("x"), "'x' is not state. There is 'h'");
stream.dispose();
stream.dispose();
refuses(() => step(stream), "it has been disposed of");
assert.deepEqual(step(fork), [6]);
