// Reads recording.bin, which holds calls of the model as Argand's NumPy kernels answered them.
//
// The file is of 64-bit integers: the number of calls, and for each, two flags and then a tensor for every
// input and output. A tensor is eight sizes, a number of bytes, and those bytes, padded to 8.

import { arrayType, bytesOf } from "../argand.mjs";

export async function readRecording(address, model) {
  const { buffer } = new Uint8Array(await bytesOf(address));
  const file = new DataView(buffer);
  let end = 0;
  const word = () => Number(file.getBigInt64((end += 8) - 8, true));

  function tensor(port) {
    const shape = Array.from({ length: 8 }, word).slice(0, port.shape.length);
    const [bytes, Type] = [word(), arrayType(port)];
    const data = new Type(buffer, end, bytes / Type.BYTES_PER_ELEMENT);
    end += Math.ceil(bytes / 8) * 8;
    return [port.name, { data, shape }];
  }

  return Array.from({ length: word() }, () => ({
    isStep: word() !== 0,
    isRandom: word() !== 0,
    inputs: Object.fromEntries(model.inputs.map(tensor)),
    outputs: Object.fromEntries(model.outputs.map(tensor)),
  }));
}

function fromBits(bits, width) {
  const top = 0x7fff >> width;
  const [exponent, fraction] = [(bits >> width) & top, (bits & ((1 << width) - 1)) / (1 << width)];
  const size = exponent === top ? (fraction ? NaN : Infinity) : (fraction + (exponent > 0)) * 2 ** ((exponent || 1) - (top >> 1));
  return bits >> 15 ? -size : size;
}

/** The largest difference, as a share of the largest recorded value. It is infinite for another shape. */
export function difference(port, actual, recorded) {
  if (String(actual.shape) !== String(recorded.shape)) return Infinity;
  const width = { float16: 10, bfloat16: 7 }[port.dtype];
  const number = width ? (bits) => fromBits(bits, width) : Number;
  let [gap, largest] = [0, 0];
  for (let at = 0; at < recorded.data.length; at++) {
    const [ours, theirs] = [number(actual.data[at]), number(recorded.data[at])];
    if (Number.isFinite(ours) && Number.isFinite(theirs)) {
      gap = Math.max(gap, Math.abs(ours - theirs));
      largest = Math.max(largest, Math.abs(theirs));
    } else if (!Object.is(ours, theirs)) {
      return Infinity;
    }
  }
  return largest > 0 ? gap / largest : gap;
}
