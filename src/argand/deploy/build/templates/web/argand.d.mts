// The types that all models built by Argand share.

export type Elements =
  | Float32Array | Float64Array | Int8Array | Int16Array | Int32Array | BigInt64Array
  | Uint8Array | Uint16Array | Uint32Array | BigUint64Array;

/**
 * Elements in row-major order. A boolean is a byte, a 16-bit float is its bits, and a complex number is its real
 * part and then its imaginary one.
 */
export interface Tensor<T extends Elements> {
  data: T;
  shape: number[];
}

type Scalar = number | bigint | boolean;

/** The shape may be left out if at most one of its sizes is open. */
export type Value<T extends Elements> =
  | T
  | Scalar
  | readonly Scalar[]
  | { data: T | readonly Scalar[]; shape?: readonly number[]; dims?: readonly number[] };

/** From the type of each tensor's elements by its name, what a call takes and what it gives. */
export type Values<Ports> = { [Name in keyof Ports]: Value<Ports[Name] & Elements> };
export type Tensors<Ports> = { [Name in keyof Ports]: Ports[Name] extends Elements ? Tensor<Ports[Name]> : never };

export interface Port {
  readonly name: string;
  readonly dtype: string;
  /** A size that varies is text. */
  readonly shape: readonly (number | string)[];
}

/** Where the `.wasm` file is, or its contents. In Node, a string may be a path. */
export type Source = string | URL | Response | ArrayBuffer | ArrayBufferView;

export class ArgandError extends Error {
  readonly status: "INVALID_ARGUMENT" | "UNSUPPORTED_SHAPE" | "OUT_OF_MEMORY";
}

export interface Model<Inputs, Outputs> {
  readonly inputs: readonly Port[];
  readonly outputs: readonly Port[];
  /** For each input of state, the output that feeds it. */
  readonly state: Readonly<Record<string, string>>;
  /** Takes any state as ordinary inputs. The outputs are the caller's to keep. */
  run(inputs: Values<Inputs>): Tensors<Outputs>;
  /** Makes the model's random numbers repeatable. */
  seed(seed: number | bigint): void;
}

export interface Stream<Inputs, Outputs, State> {
  /** One that fails leaves the state as it was. */
  step(inputs: Values<Inputs>): Tensors<Outputs>;
  /** Gets the memory for steps up to these sizes, and lets a large state stay in the order that is fastest. */
  prepare(largest: Values<Inputs>): void;
  /** It is null before the first step. */
  get<Name extends keyof State>(name: Name): Tensors<State>[Name] | null;
  set<Name extends keyof State>(name: Name, value: Values<State>[Name]): void;
  /** A stream that goes on from here by itself. */
  fork(): Stream<Inputs, Outputs, State>;
  reset(): void;
  /** Gives each NaN and infinity in the state its first value again, and returns how many there were. */
  recover(): number;
  /** Frees its memory now, and not when it is collected. */
  dispose(): void;
}

export interface ProcessorOptions {
  /** The longest block of the first input. By default 4096. */
  maxBlock?: number;
  /** If every block but the last is a multiple of this, the latency may be less. */
  unit?: number;
}

export interface Processor<Inputs, Outputs, Fixed, Results> {
  readonly maxBlock: number;
  /** How far the outputs lag, in elements of the first input. */
  readonly latency: number;
  /** The zeros before each output, in its own elements. */
  readonly delays: { readonly [Name in keyof Outputs]: number };
  /** One block of each signal. A lone signal needs no name. */
  process(blocks: Values<Inputs> | Inputs[keyof Inputs]): Tensors<Outputs>;
  /** The same with no garbage: fill the `data` of `inputBlocks`, and read that of `outputBlocks`. */
  processInPlace(count: number): void;
  /** Each `data` is a window on the module's memory. Ask for it again after any call. */
  readonly inputBlocks: readonly { readonly data: Inputs[keyof Inputs] }[];
  readonly outputBlocks: readonly { readonly data: Outputs[keyof Outputs] }[];
  /** Ends the signal, and gives all that is left. */
  flush(): Tensors<Outputs>;
  /** Changes the values, but not the shapes, of inputs that do not stream. */
  set(fixed: Partial<Values<Fixed>>): void;
  /** An output that does not stream. It is final after the flush. */
  result<Name extends keyof Results>(name: Name): Tensors<Results>[Name] | null;
  seed(seed: number | bigint): void;
  reset(): void;
  recover(): number;
  dispose(): void;
}

/** If the model fails, the node falls silent and dispatches an `ErrorEvent` named "error". */
export interface ModelNode<Fixed> extends AudioWorkletNode {
  /** In samples. */
  readonly latency: number;
  set(fixed: Partial<Values<Fixed>>): void;
  reset(): void;
  /** Lets the node be collected. */
  dispose(): void;
}
