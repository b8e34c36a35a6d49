// Written by argand build. What all models share: tensors, and the calls into a module's C interface.

const ARRAYS = {
  bool: Uint8Array, uint8: Uint8Array, uint16: Uint16Array, uint32: Uint32Array, uint64: BigUint64Array,
  int8: Int8Array, int16: Int16Array, int32: Int32Array, int64: BigInt64Array,
  float16: Uint16Array, bfloat16: Uint16Array, float32: Float32Array, float64: Float64Array,
  complex64: Float32Array, complex128: Float64Array,
};
const STATUSES = ["OK", "INVALID_ARGUMENT", "UNSUPPORTED_SHAPE", "UNSUPPORTED_CPU", "OUT_OF_MEMORY"];
const TENSOR_BYTES = 72; // An argand_tensor: an address, and eight sizes of 64 bits.

export class ArgandError extends Error {
  name = "ArgandError";

  constructor(message, status = "INVALID_ARGUMENT") {
    super(message);
    this.status = status;
  }
}

/** The bytes at an address, from a server or, in Node, from a file. */
export async function bytesOf(source) {
  const process = globalThis.process?.versions?.node;
  if (process && !(source instanceof Response) && !/^(https?|data|blob):/.test(source)) {
    const files = "node:fs/promises"; // In a variable, so that bundlers leave it alone.
    const { readFile } = await import(/* webpackIgnore: true */ /* @vite-ignore */ files);
    return readFile(/^file:/.test(source) ? new URL(source) : source);
  }
  const response = source instanceof Response ? source : await fetch(source);
  if (!response.ok) throw new ArgandError(`${response.url} could not be fetched (status ${response.status})`);
  return response.arrayBuffer();
}

export async function compiled(source) {
  if (source instanceof WebAssembly.Module) return source;
  const isBytes = source instanceof ArrayBuffer || ArrayBuffer.isView(source);
  return WebAssembly.compile(isBytes ? source : await bytesOf(source));
}

// Tensors

export const arrayType = (port) => ARRAYS[port.dtype];
const product = (sizes) => sizes.reduce((a, b) => a * b, 1);
const parts = (port) => (port.dtype.startsWith("complex") ? 2 : 1);
const typeOf = (port) => `${port.dtype}[${port.shape.join(", ")}]`;

function refuse(port, fault) {
  throw new ArgandError(`input '${port.name}' takes ${typeOf(port)}, and ${fault}`);
}

/** The elements as the port's typed array. A number that it cannot hold is refused, not wrapped. */
function elements(port, data) {
  const Type = arrayType(port);
  if (ArrayBuffer.isView(data)) {
    const given = data[Symbol.toStringTag];
    if (given === "Float16Array" && port.dtype === "float16") return new Type(data.buffer, data.byteOffset, data.length);
    return given === Type.name ? data : refuse(port, `is given a ${given}. Give a ${Type.name}`);
  }
  if (port.dtype.endsWith("float16")) refuse(port, "needs their bits in a Uint16Array");
  const isFloat = Type.name.startsWith("Float");
  const numbers = Array.isArray(data) ? data : [data];
  const array = new Type(numbers.length);
  for (const [at, number] of numbers.entries()) {
    const isNumber = ["number", "bigint", "boolean"].includes(typeof number);
    const fits = isNumber && (isFloat || Number.isInteger(Number(number)));
    if (fits) array[at] = Type.name.startsWith("Big") ? BigInt(number) : Number(number);
    if (!fits || (!isFloat && array[at] != number) || (port.dtype === "bool" && number > 1)) {
      refuse(port, Array.isArray(number) ? "is given nested arrays. Give { data, shape }" : `is given ${String(number)}`);
    }
  }
  return array;
}

/** A value as `{ data, shape }`. One open size follows from the number of elements. */
function tensor(port, value, declared = port.shape) {
  const isWhole = value?.data !== undefined;
  const data = elements(port, isWhole ? value.data : value);
  let shape = isWhole ? (value.shape ?? value.dims) : undefined;
  if (!shape) {
    const fixed = declared.filter(Number.isInteger);
    if (declared.length - fixed.length > 1) refuse(port, "needs a shape. Give { data, shape }");
    const open = data.length / (product(fixed) * parts(port)) || 0;
    shape = declared.map((size) => (Number.isInteger(size) ? size : Math.floor(open)));
  }
  const suits = (size, axis) => Number.isSafeInteger(size) && size >= 0 && (typeof declared[axis] === "string" || size === declared[axis]);
  if (shape.length !== declared.length || !shape.every(suits)) refuse(port, `is given the shape [${shape.join(", ")}]`);
  if (data.length !== product(shape) * parts(port)) {
    refuse(port, `is given ${data.length} numbers for the shape [${shape.join(", ")}]`);
  }
  return { data, shape };
}

/** The value of each port, from an object that has those and no others. */
function byName(ports, values, needsAll = true) {
  const names = ports.map((port) => port.name);
  const listed = () => names.map((name) => `'${name}'`).join(", ") || "none";
  if (typeof values !== "object" || values === null || Array.isArray(values) || ArrayBuffer.isView(values)) {
    throw new ArgandError(`the inputs go in an object, by name. They are ${listed()}`);
  }
  for (const name of Object.keys(values)) {
    if (!names.includes(name)) throw new ArgandError(`'${name}' is not an input here. They are ${listed()}`);
  }
  const missing = names.find((name) => !Object.hasOwn(values, name));
  if (needsAll && missing !== undefined) throw new ArgandError(`input '${missing}' is missing`);
  return ports.filter((port) => Object.hasOwn(values, port.name)).map((port) => [port, values[port.name]]);
}

function joined(pieces, axis) {
  const shape = [...pieces[0].shape];
  shape[axis] = pieces.reduce((sum, piece) => sum + piece.shape[axis], 0);
  const data = new pieces[0].data.constructor(pieces.reduce((sum, piece) => sum + piece.data.length, 0));
  for (let row = 0, end = 0, rows = product(shape.slice(0, axis)); row < rows; row++) {
    for (const piece of pieces) {
      const length = piece.data.length / rows;
      data.set(piece.data.subarray(row * length, (row + 1) * length), end);
      end += length;
    }
  }
  return { data, shape };
}

// The module

/** One instance. Its memory may grow in any call, which empties every view of it. */
class Library {
  #staged = new Map();

  constructor(description, instance) {
    const prefix = `${description.name}_`;
    const functions = Object.entries(instance.exports).filter(([name]) => name.startsWith(prefix));
    if (instance.exports[`${prefix}fingerprint`]?.() !== description.fingerprint) {
      throw new ArgandError(`this is not the ${description.name}.wasm that was built with ${description.name}.mjs`);
    }
    this.c = Object.fromEntries(functions.map(([name, each]) => [name.slice(prefix.length), each]));
    this.exports = instance.exports;
    this.exports._initialize();
    const placed = (ports) => ports.map((port, place) => ({ ...port, place }));
    Object.assign(this, description, { inputs: placed(description.inputs), outputs: placed(description.outputs) });
    this.taken = this.allocate(TENSOR_BYTES * this.inputs.length);
    this.given = this.allocate(TENSOR_BYTES * this.outputs.length);
    this.spare = this.allocate(TENSOR_BYTES);
  }

  view(Type, address, length) {
    return new Type(this.exports.memory.buffer, address, length);
  }

  allocate(bytes) {
    const address = bytes < 2 ** 31 ? this.exports.malloc(bytes + 8) >>> 0 : 0;
    if (!address) throw new ArgandError(`there is not enough memory for ${bytes} bytes`, "OUT_OF_MEMORY");
    return address;
  }

  check(status, session) {
    if (!status) return;
    const text = this.view(Uint8Array, this.c.error(session) >>> 0);
    const bytes = session ? [...text.subarray(0, text.indexOf(0))] : [];
    // An audio worklet has no TextDecoder.
    const message = globalThis.TextDecoder ? new TextDecoder().decode(Uint8Array.from(bytes)) : String.fromCharCode(...bytes);
    throw new ArgandError(message || STATUSES[status].toLowerCase().replaceAll("_", " "), STATUSES[status]);
  }

  create(kind, argument) {
    this.check(this.c[`${kind}_create`](this.spare, argument));
    return this.view(Uint32Array, this.spare, 1)[0];
  }

  /** Copies a value into the module, and describes it at `address`. */
  write(address, port, value) {
    const { data, shape } = tensor(port, value);
    let staged = this.#staged.get(port);
    if (!(staged?.bytes >= data.byteLength)) {
      const former = staged?.address ?? 0;
      this.#staged.set(port, (staged = { address: this.allocate(data.byteLength), bytes: data.byteLength }));
      this.exports.free(former);
    }
    this.view(arrayType(port), staged.address, data.length).set(data);
    const words = this.view(Uint32Array, address, TENSOR_BYTES / 4).fill(0);
    words[0] = staged.address;
    shape.forEach((size, axis) => words.set([size, size / 2 ** 32], 2 + 2 * axis));
    return address;
  }

  writeAll(ports, values) {
    for (const [port, value] of byName(ports, values)) this.write(this.taken + TENSOR_BYTES * port.place, port, value);
    return this.taken;
  }

  shapeAt(address, port) {
    const words = this.view(Uint32Array, address, TENSOR_BYTES / 4);
    return port.shape.map((_, axis) => words[2 + 2 * axis] + words[3 + 2 * axis] * 2 ** 32);
  }

  /** A copy of the tensor that `address` describes, or null if it has no data. */
  read(address, port) {
    const shape = this.shapeAt(address, port);
    const [data] = this.view(Uint32Array, address, 1);
    return data ? { data: this.view(arrayType(port), data, product(shape) * parts(port)).slice(), shape } : null;
  }

  readAll(ports) {
    return Object.fromEntries(ports.map((port) => [port.name, this.read(this.given + TENSOR_BYTES * port.place, port)]));
  }
}

const forgotten = new FinalizationRegistry((destroy) => destroy());

/** Something in the module's memory, which is freed when it is disposed of or collected. */
class Owner {
  #handle;
  #destroy;

  constructor(handle, destroy) {
    this.#handle = handle;
    forgotten.register(this, (this.#destroy = destroy), this);
  }

  get handle() {
    if (!this.#handle) throw new ArgandError("it has been disposed of");
    return this.#handle;
  }

  dispose() {
    if (forgotten.unregister(this)) this.#destroy();
    this.#handle = 0;
  }
}

const randomSeed = () => BigInt(Math.floor(Math.random() * 2 ** 53));

function find(ports, name, kind) {
  const port = ports.find((each) => each.name === name);
  if (!port) throw new ArgandError(`'${name}' is not ${kind}. There is ${ports.map((each) => `'${each.name}'`).join(", ") || "none"}`);
  return port;
}

export class Model {
  #library;
  #session;

  constructor(description, instance) {
    this.#library = new Library(description, instance);
    this.#session = this.#library.create("session", 1);
    this.inputs = description.inputs;
    this.outputs = description.outputs;
    this.state = Object.fromEntries(description.state.map(([input, output]) => [this.inputs[input].name, this.outputs[output].name]));
    this.seed(randomSeed());
  }

  run(inputs = {}) {
    const library = this.#library;
    library.check(library.c.run(this.#session, library.writeAll(library.inputs, inputs), library.given), this.#session);
    return library.readAll(library.outputs);
  }

  seed(seed) {
    this.#library.c.session_seed(this.#session, BigInt(seed));
  }

  stream() {
    if (!this.#library.state.length) throw new ArgandError("the model has no state. Name it with --state, or call run()");
    return new Stream(this.#library, this.#session, 0);
  }

  processor(options = {}) {
    if (!this.#library.signals) throw new ArgandError("only a file from `argand streamable` has a processor");
    return new Processor(this.#library, options);
  }
}

class Stream extends Owner {
  #library;
  #session;
  #state;
  #inputs;
  #outputs;

  constructor(library, session, original) {
    const handle = library.create("state", original);
    super(handle, library.c.state_destroy.bind(null, handle));
    this.#library = library;
    this.#session = session;
    this.#state = library.state.map(([input]) => library.inputs[input]);
    this.#inputs = library.inputs.filter((port) => !this.#state.includes(port));
    this.#outputs = library.outputs.filter((port) => !library.state.some(([, output]) => output === port.place));
  }

  step(inputs = {}) {
    const library = this.#library;
    const taken = library.writeAll(this.#inputs, inputs);
    library.check(library.c.step(this.#session, this.handle, taken, library.given), this.#session);
    return library.readAll(this.#outputs);
  }

  prepare(largest = {}) {
    const library = this.#library;
    library.check(library.c.state_prepare(this.#session, this.handle, library.writeAll(this.#inputs, largest)), this.#session);
  }

  get(name) {
    const library = this.#library;
    const port = find(this.#state, name, "state");
    library.c.state_get(library.spare, this.handle, port.place);
    return library.read(library.spare, port);
  }

  set(name, value) {
    const library = this.#library;
    const port = find(this.#state, name, "state");
    library.check(library.c.state_set(this.handle, port.place, library.write(library.spare, port, value)));
  }

  fork() {
    return new Stream(this.#library, this.#session, this.handle);
  }

  reset() {
    this.#library.c.state_reset(this.handle);
  }

  recover() {
    return Number(this.#library.c.state_recover(this.handle));
  }
}

/** Room in the module for a block of one signal. */
class Block {
  #library;
  #view;

  constructor(library, port, { axis, rate }, shape, maxBlock) {
    Object.assign(this, { port, axis, rate, shape: shape.with(axis, "time"), clock: library.signals.inputs[0].rate });
    this.#library = library;
    this.width = product(shape.with(axis, parts(port)));
    this.length = Math.ceil((maxBlock * rate) / this.clock) * this.width;
    this.address = library.allocate(this.length * arrayType(port).BYTES_PER_ELEMENT);
  }

  get data() {
    if (!this.#view?.length) this.#view = this.#library.view(arrayType(this.port), this.address, this.length);
    return this.#view;
  }

  /** Its length in time while the first input goes from `start` to `end`. */
  between(start, end) {
    return Math.floor((end * this.rate) / this.clock) - Math.floor((start * this.rate) / this.clock);
  }

  copy(length) {
    return { data: this.data.slice(0, length * this.width), shape: this.shape.with(this.axis, length) };
  }
}

function destroyProcessor(library, handle, addresses) {
  library.c.processor_destroy(handle);
  addresses.forEach((address) => library.exports.free(address));
}

class Processor extends Owner {
  #library;
  #session;
  #lengths;
  #call;
  #time = 0;

  constructor(library, { maxBlock = 4096, unit = 1, fixed = {} }) {
    if (![maxBlock, unit].every((n) => Number.isInteger(n) && n > 0 && n < 2 ** 31)) {
      throw new ArgandError(`maxBlock and unit are whole numbers from 1 up; not ${maxBlock} and ${unit}`);
    }
    const handle = library.create("processor", 1);
    const addresses = [];
    super(handle, destroyProcessor.bind(null, library, handle, addresses));
    this.#library = library;
    this.#session = library.c.processor_session(handle);
    this.seed(randomSeed());
    this.set(fixed, true);
    library.check(library.c.prepare_multiples(handle, maxBlock, unit), this.#session);

    const block = (port, signal, shape) => {
      const made = new Block(library, port, signal, shape, maxBlock);
      return addresses.push(made.address), made;
    };
    this.inputBlocks = library.signals.inputs.map((signal) => block(library.inputs[signal.place], signal, signal.shape));
    this.outputBlocks = library.signals.outputs.map((signal) => {
      const port = library.outputs[signal.place];
      return block(port, signal, library.shapeAt(library.c.last_output(handle, port.place) >>> 0, port));
    });
    this.#call = library.c.process.bind(null, handle, ...addresses);
    addresses.push((this.#lengths = library.allocate(4 * this.outputBlocks.length)));
    this.maxBlock = maxBlock;
    this.latency = library.c.latency(handle);
    this.delays = Object.fromEntries(this.outputBlocks.map(({ port }) => [port.name, library.c.delay(handle, port.place)]));
  }

  process(blocks) {
    const ports = this.inputBlocks.map((block) => block.port);
    const isBare = ports.length === 1 && (Array.isArray(blocks) || ArrayBuffer.isView(blocks));
    const values = isBare ? [[ports[0], blocks]] : byName(ports, blocks);
    const tensors = values.map(([port, value], at) => tensor(port, value, this.inputBlocks[at].shape));
    const count = tensors[0].shape[this.inputBlocks[0].axis];
    if (count > this.maxBlock) refuse(ports[0], `a block of ${count} is longer than maxBlock, ${this.maxBlock}`);
    this.inputBlocks.forEach((block, at) => {
      const [length, due] = [tensors[at].shape[block.axis], block.between(this.#time, this.#time + count)];
      if (length !== due) refuse(block.port, `must be ${due} long to keep in step; not ${length}`);
      block.data.set(tensors[at].data);
    });
    this.processInPlace(count);
    return this.#named(this.#copies());
  }

  processInPlace(count) {
    this.#library.check(this.handle && this.#call(count, this.#lengths), this.#session);
    this.#time += count;
  }

  flush() {
    const addresses = this.outputBlocks.map((block) => block.address);
    const pieces = [];
    do {
      this.#library.check(this.#library.c.flush(this.handle, ...addresses, this.maxBlock, this.#lengths), this.#session);
      pieces.push(this.#copies());
    } while (pieces.at(-1).some((piece) => piece.data.length));
    return this.#named(this.outputBlocks.map((block, at) => joined(pieces.map((each) => each[at]), block.axis)));
  }

  set(fixed, needsAll = false) {
    const library = this.#library;
    for (const [port, value] of byName(library.signals.fixed.map((place) => library.inputs[place]), fixed, needsAll)) {
      library.check(library.c.set(this.handle, port.place, library.write(library.spare, port, value)), this.#session);
    }
  }

  result(name) {
    const library = this.#library;
    const port = find(library.signals.results.map((place) => library.outputs[place]), name, "an output that does not stream");
    library.c.result(library.spare, this.handle, port.place);
    return library.read(library.spare, port);
  }

  seed(seed) {
    this.#library.c.session_seed(this.handle && this.#session, BigInt(seed));
  }

  reset() {
    this.#time = 0;
    this.#library.check(this.#library.c.reset(this.handle), this.#session);
  }

  recover() {
    return Number(this.#library.c.recover(this.handle));
  }

  #copies() {
    const lengths = this.#library.view(Uint32Array, this.#lengths, this.outputBlocks.length);
    return this.outputBlocks.map((block, at) => block.copy(lengths[at]));
  }

  #named(tensors) {
    return Object.fromEntries(this.outputBlocks.map((block, at) => [block.port.name, tensors[at]]));
  }
}

// Web Audio

/** An AudioWorkletNode for the worklet at `address`, once its model is ready. */
export async function audioNode(context, description, address, source, fixed = {}) {
  const isBytes = source instanceof ArrayBuffer || ArrayBuffer.isView(source);
  const [bytes] = await Promise.all([isBytes ? source : bytesOf(source), context.audioWorklet.addModule(address)]);
  const { channels } = description.audio;
  const node = new AudioWorkletNode(context, `argand-${description.name}`, {
    channelCount: channels,
    channelCountMode: "explicit",
    outputChannelCount: [channels],
    processorOptions: { bytes, fixed },
  });
  const latency = await new Promise((resolve, reject) => {
    node.port.onmessage = ({ data }) => (data.error ? reject(new ArgandError(data.error, data.status)) : resolve(data.latency));
  });
  node.port.onmessage = ({ data }) => {
    const error = new ArgandError(data.error, data.status);
    if (node.dispatchEvent(new ErrorEvent("error", { error, message: error.message, cancelable: true }))) reportError(error);
  };
  const ask = (method) => (argument) => node.port.postMessage({ method, argument });
  return Object.assign(node, { latency, set: ask("set"), reset: ask("reset"), dispose: ask("dispose") });
}
