// Operators with untyped inputs, several at once, which infer their own output types and shapes.
// It is an ordinary ORT operator library. With ORT's headers (1.20 or later) in $HEADERS:
//
//   c++ -std=c++17 -shared -fPIC -I$HEADERS examples/many_types.cc -o types.so
//   python examples/many_types.py types.so

#define ORT_API_MANUAL_INIT
#include <onnxruntime_cxx_api.h>

#include <cstring>

// Calls `visit` with a zero of the C++ type that holds a tensor's elements.
template <typename Visit>
void WithElementType(ONNXTensorElementDataType type, Visit visit) {
  switch (type) {
    case ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT: return visit(float());
    case ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT16: return visit(Ort::Float16_t());
    case ONNX_TENSOR_ELEMENT_DATA_TYPE_BFLOAT16: return visit(Ort::BFloat16_t());
    case ONNX_TENSOR_ELEMENT_DATA_TYPE_INT64: return visit(int64_t());
    default: throw std::invalid_argument("this element type is not supported");
  }
}

// Writes a + b, in the type of b.
void Add(Ort::KernelContext& context, Ort::ConstValue a, Ort::ConstValue b) {
  auto first = a.GetTensorTypeAndShapeInfo(), second = b.GetTensorTypeAndShapeInfo();
  if (first.GetShape() != second.GetShape()) throw std::invalid_argument("the shapes differ");
  auto sum = context.GetOutput(0, second.GetShape());
  WithElementType(first.GetElementType(), [&](auto a_zero) {
    WithElementType(second.GetElementType(), [&](auto b_zero) {
      using A = decltype(a_zero);
      using B = decltype(b_zero);
      const A* left = a.GetTensorData<A>();
      const B* right = b.GetTensorData<B>();
      B* out = sum.GetTensorMutableData<B>();
      for (size_t i = 0, count = second.GetElementCount(); i < count; ++i) {
        out[i] = B(float(left[i]) + float(right[i]));
      }
    });
  });
}

// Gives output `to` the type of input `from`, and its shape after `leading`.
void InferFrom(OrtShapeInferContext* context, size_t from, size_t to, std::vector<int64_t> leading = {}) {
  const OrtApi& api = Ort::GetApi();
  OrtTensorTypeAndShapeInfo* raw;
  Ort::ThrowOnError(api.ShapeInferContext_GetInputTypeShape(context, from, &raw));
  Ort::ConstTensorTypeAndShapeInfo input(raw);
  for (int64_t size : input.GetShape()) leading.push_back(size);
  Ort::ThrowOnError(api.CreateTensorTypeAndShapeInfo(&raw));
  Ort::TensorTypeAndShapeInfo output(raw);
  Ort::ThrowOnError(api.SetTensorElementType(output, input.GetElementType()));
  Ort::ThrowOnError(api.SetDimensions(output, leading.data(), leading.size()));
  Ort::ThrowOnError(api.ShapeInferContext_SetOutputTypeShape(context, to, output));
}

struct Twice {
  static constexpr const char* kName = "Twice";
  static constexpr size_t kInputs = 1;
  static constexpr auto kArity = INPUT_OUTPUT_REQUIRED;

  static void Infer(OrtShapeInferContext* context) { InferFrom(context, 0, 0); }

  void Compute(OrtKernelContext* raw) {
    Ort::KernelContext context(raw);
    Add(context, context.GetInput(0), context.GetInput(0));
  }
};

struct AddAsSecond {
  static constexpr const char* kName = "AddAsSecond";
  static constexpr size_t kInputs = 2;
  static constexpr auto kArity = INPUT_OUTPUT_REQUIRED;

  static void Infer(OrtShapeInferContext* context) { InferFrom(context, 1, 0); }

  void Compute(OrtKernelContext* raw) {
    Ort::KernelContext context(raw);
    Add(context, context.GetInput(0), context.GetInput(1));
  }
};

// Each input twice over, along a new first axis.
struct Repeat {
  static constexpr const char* kName = "Repeat";
  static constexpr size_t kInputs = 1;
  static constexpr auto kArity = INPUT_OUTPUT_VARIADIC;

  static void Infer(OrtShapeInferContext* context) {
    size_t count;
    Ort::ThrowOnError(Ort::GetApi().ShapeInferContext_GetInputCount(context, &count));
    for (size_t i = 0; i < count; ++i) InferFrom(context, i, i, {2});
  }

  void Compute(OrtKernelContext* raw) {
    Ort::KernelContext context(raw);
    for (size_t i = 0; i < context.GetInputCount(); ++i) {
      auto x = context.GetInput(i);
      auto info = x.GetTensorTypeAndShapeInfo();
      auto shape = info.GetShape();
      shape.insert(shape.begin(), 2);
      char* out = context.GetOutput(i, shape).GetTensorMutableData<char>();
      WithElementType(info.GetElementType(), [&](auto zero) {
        size_t bytes = info.GetElementCount() * sizeof(zero);
        std::memcpy(out, x.GetTensorRawData(), bytes);
        std::memcpy(out + bytes, x.GetTensorRawData(), bytes);
      });
    }
  }
};

template <typename Kernel>
struct Untyped : Ort::CustomOpBase<Untyped<Kernel>, Kernel> {
  // The C form of inference, because the C++ wrapper does not show the inputs' types.
  Untyped() {
    this->InferOutputShapeFn = [](const OrtCustomOp*, OrtShapeInferContext* context) -> OrtStatus* {
      Kernel::Infer(context);
      return nullptr;
    };
  }
  void* CreateKernel(const OrtApi&, const OrtKernelInfo*) const { return new Kernel; }
  const char* GetName() const { return Kernel::kName; }
  size_t GetInputTypeCount() const { return Kernel::kInputs; }
  ONNXTensorElementDataType GetInputType(size_t) const { return ONNX_TENSOR_ELEMENT_DATA_TYPE_UNDEFINED; }
  auto GetInputCharacteristic(size_t) const { return Kernel::kArity; }
  bool GetVariadicInputHomogeneity() const { return false; }
  size_t GetOutputTypeCount() const { return 1; }
  ONNXTensorElementDataType GetOutputType(size_t) const { return ONNX_TENSOR_ELEMENT_DATA_TYPE_UNDEFINED; }
  auto GetOutputCharacteristic(size_t) const { return Kernel::kArity; }
  bool GetVariadicOutputHomogeneity() const { return false; }
};

extern "C" OrtStatus* RegisterCustomOps(OrtSessionOptions* options, const OrtApiBase* base) {
  Ort::InitApi(base->GetApi(ORT_API_VERSION));
  static const Untyped<Twice> twice;
  static const Untyped<AddAsSecond> add_as_second;
  static const Untyped<Repeat> repeat;
  static Ort::CustomOpDomain acme("com.acme");
  acme.Add(&twice);
  acme.Add(&add_as_second);
  acme.Add(&repeat);
  Ort::UnownedSessionOptions(options).Add(acme);
  return nullptr;
}
