// One operator for each part of the C interface. ORT can run them all, and is the oracle.

#define ORT_API_MANUAL_INIT
#include <onnxruntime_cxx_api.h>
#include <onnxruntime_lite_custom_op.h>

#include <algorithm>
#include <cmath>
#include <csignal>
#include <sstream>

using Ort::Custom::Tensor;

void AddOptional(const Tensor<float>& x, std::optional<const Tensor<float>*> bias, Tensor<float>& y,
                 std::optional<Tensor<int64_t>*> count) {
  float* out = y.Allocate(x.Shape());
  for (int64_t i = 0; i < x.NumberOfElement(); ++i) out[i] = x.Data()[i] + (bias ? (*bias)->Data()[i] : 0);
  if (count) *(*count)->Allocate({1}) = x.NumberOfElement();
}

template <typename T>
void Negate(const Tensor<T>& x, Tensor<T>& y) {
  std::transform(x.Data(), x.Data() + x.NumberOfElement(), y.Allocate(x.Shape()), std::negate<T>());
}

void Exclaim(const Tensor<std::string>& x, Tensor<std::string>& y) {
  std::vector<std::string> texts;
  for (const auto& text : x.Data()) texts.push_back(text + "!");
  y.SetStringOutput(texts, x.Shape());
}

// Reverses each string, through the functions for single elements.
void Reverse(OrtKernelContext* raw, const Tensor<std::string_view>& x, Tensor<std::string>&) {
  Ort::KernelContext context(raw);
  auto y = context.GetOutput(0, x.Shape());
  for (int64_t i = 0; i < x.NumberOfElement(); ++i) {
    std::string text = context.GetInput(0).GetStringTensorElement(i);
    std::reverse(text.begin(), text.end());
    if (i % 2) y.FillStringTensorElement(text.c_str(), i);
    else std::copy(text.begin(), text.end(), y.GetResizedStringTensorElementBuffer(i, text.size()));
  }
}

Ort::Status Sizes(const Ort::Custom::Variadic& inputs, Ort::Custom::Variadic& outputs) {
  for (size_t i = 0; i < inputs.Size(); ++i) {
    *outputs.AllocateOutput<int64_t>(i, {1}) = inputs[i]->NumberOfElement();
  }
  return Ort::Status(nullptr);
}

// Fills scratch memory from the allocator in parallel, then copies it out.
void Roots(OrtKernelContext* raw, const Tensor<double>& x, Tensor<double>& y) {
  Ort::KernelContext context(raw);
  auto memory = Ort::MemoryInfo::CreateCpu(OrtDeviceAllocator, OrtMemTypeDefault);
  OrtAllocator* allocator;
  Ort::ThrowOnError(Ort::GetApi().KernelContext_GetAllocator(raw, memory, &allocator));
  std::shared_ptr<OrtAllocator> owner(allocator, Ort::GetApi().ReleaseAllocator);
  size_t count = x.NumberOfElement();
  Ort::MemoryAllocation scratch(allocator, allocator->Alloc(allocator, count * sizeof(double)), count);
  std::pair<const double*, double*> work{x.Data(), static_cast<double*>(scratch.get())};
  auto task = [](void* data, size_t i) {
    auto [in, out] = *static_cast<decltype(work)*>(data);
    if (in[i] < 0) throw std::domain_error("a negative number has no root");
    out[i] = std::sqrt(in[i]);
  };
  context.ParallelFor(task, count, 0, &work);
  std::copy_n(work.second, count, y.Allocate(x.Shape()));
}

// Spells out all that it can learn about its node.
struct Describe {
  Describe(const OrtApi*, const OrtKernelInfo* raw) {
    Ort::ConstKernelInfo info(raw);
    std::ostringstream out;
    out << info.GetAttribute<int64_t>("i") << ' ' << info.GetAttribute<float>("f") << ' '
        << info.GetAttribute<std::string>("s");
    for (int64_t item : info.GetAttributes<int64_t>("ints")) out << ' ' << item;
    for (float item : info.GetAttributes<float>("floats")) out << ' ' << item;
    Ort::AllocatorWithDefaultOptions allocator;
    out << ' ' << info.GetTensorAttribute("t", allocator).GetTensorData<int32_t>()[1];
    try {
      info.GetAttribute<int64_t>("f");
    } catch (const Ort::Exception&) {
      out << " refused";
    }
    Ort::KernelInfo copy = info.Copy();
    out << ' ' << copy.GetInputCount() << ' ' << copy.GetInputName(0) << ' ' << copy.GetOutputName(0) << ' '
        << copy.GetInputTypeInfo(0).GetTensorTypeAndShapeInfo().GetShape().at(0);
    for (size_t index : {0, 1}) {
      int is_constant;
      auto value = info.GetTensorConstantInput(index, &is_constant);
      out << ' ' << (is_constant ? value.GetTensorData<float>()[0] : -1);
    }
    text = out.str();
  }
  void Compute(const Tensor<float>&, const Tensor<float>&, Tensor<std::string>& y) {
    y.SetStringOutput({text}, {1});
  }
  std::string text;
};

// Its inferred shape is made of what inference can read. It computes nothing of interest.
struct Shaped {
  Shaped(const OrtApi*, const OrtKernelInfo*) {}
  void Compute(const Tensor<float>&, Tensor<float>& y) { y.Allocate({0}); }
  static Ort::Status InferOutputShape(Ort::ShapeInferContext& context) {
    auto shape = context.GetInputShape(0);
    shape.push_back(context.GetAttrInt("i"));
    shape.push_back(int64_t(context.GetAttrFloat("f")));
    shape.push_back(int64_t(context.GetAttrString("s").size()));
    shape.push_back(context.GetAttrInts("ints").back());
    shape.push_back(int64_t(context.GetAttrFloats("floats").back()));
    shape.push_back(int64_t(context.GetAttrStrings("strings").back().size()));
    return context.SetOutputShape(0, shape);
  }
};

// The sum of two or more inputs of one type, on CustomOpBase with the status-returning calls.
struct SumKernel {
  OrtStatusPtr ComputeV2(OrtKernelContext* raw) {
    Ort::KernelContext context(raw);
    auto info = context.GetInput(0).GetTensorTypeAndShapeInfo();
    if (info.GetElementType() != ONNX_TENSOR_ELEMENT_DATA_TYPE_INT32) {
      return Ort::Status("only int32 is summed", ORT_INVALID_ARGUMENT).release();
    }
    int32_t* out = context.GetOutput(0, info.GetShape()).GetTensorMutableData<int32_t>();
    std::fill_n(out, info.GetElementCount(), 0);
    for (size_t input = 0; input < context.GetInputCount(); ++input) {
      const int32_t* in = context.GetInput(input).GetTensorData<int32_t>();
      std::transform(in, in + info.GetElementCount(), out, out, std::plus<>());
    }
    return nullptr;
  }
};

struct Sum : Ort::CustomOpBase<Sum, SumKernel, true> {
  OrtStatusPtr CreateKernelV2(const OrtApi&, const OrtKernelInfo*, void** kernel) const {
    *kernel = new SumKernel;
    return nullptr;
  }
  const char* GetName() const { return "Sum"; }
  size_t GetInputTypeCount() const { return 1; }
  ONNXTensorElementDataType GetInputType(size_t) const { return ONNX_TENSOR_ELEMENT_DATA_TYPE_UNDEFINED; }
  auto GetInputCharacteristic(size_t) const { return INPUT_OUTPUT_VARIADIC; }
  int GetVariadicInputMinArity() const { return 2; }
  size_t GetOutputTypeCount() const { return 1; }
  ONNXTensorElementDataType GetOutputType(size_t) const { return ONNX_TENSOR_ELEMENT_DATA_TYPE_UNDEFINED; }
};

template <int kVersion>
void Version(const Tensor<float>&, Tensor<int64_t>& y) { *y.Allocate({1}) = kVersion; }

// Pads its input by reflection, through the runtime's own Pad.
struct Mirror {
  Mirror(const OrtApi*, const OrtKernelInfo* raw) : info(Ort::ConstKernelInfo(raw).Copy()) {
    const char* variables[] = {"T"};
    auto type = ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT;
    Ort::OpAttr mode("mode", "reflect", 7, ORT_OP_ATTR_STRING);
    pad = Ort::Op::Create(info, "Pad", "", 13, variables, &type, 1, &mode, 1, 2, 1);
  }
  void Compute(OrtKernelContext* raw, const Tensor<float>& x, Tensor<float>&) {
    Ort::KernelContext context(raw);
    int64_t widths[] = {1, 2}, count = 2;
    auto memory = Ort::MemoryInfo::CreateCpu(OrtDeviceAllocator, OrtMemTypeDefault);
    auto pads = Ort::Value::CreateTensor(memory, widths, count, &count, 1);
    const OrtValue* inputs[] = {context.GetInput(0), pads};
    OrtValue* outputs[] = {context.GetOutput(0, {x.NumberOfElement() + 3})};
    pad.Invoke(raw, inputs, 2, outputs, 1);
  }
  Ort::KernelInfo info;
  Ort::Op pad{nullptr};
};

#if ORT_API_VERSION >= 24
struct WhoAmI {
  WhoAmI(const OrtApi*, const OrtKernelInfo* raw) {
    Ort::ConstKernelInfo info(raw);
    text = info.GetOperatorDomain() + ' ' + info.GetOperatorType() + ' ' +
           std::to_string(info.GetOperatorSinceVersion());
  }
  void Compute(OrtKernelContext* raw, const Tensor<float>&, Tensor<std::string>& y) {
    ONNXTensorElementDataType type;
    const int64_t* sizes;
    size_t rank;
    auto x = Ort::KernelContext(raw).GetInput(0);
    Ort::ThrowOnError(Ort::GetApi().GetTensorElementTypeAndShapeDataReference(x, &type, &sizes, &rank));
    y.SetStringOutput({text, std::to_string(type), std::to_string(sizes[rank - 1])}, {3});
  }
  std::string text;
};
#endif

// How many of its kernels are alive.
struct Census {
  static inline int64_t alive = 0;
  Census(const OrtApi*, const OrtKernelInfo*) { ++alive; }
  ~Census() { --alive; }
  void Compute(const Tensor<float>&, Tensor<int64_t>& y) { *y.Allocate({1}) = alive; }
};

// The positive elements, and how often the kernel has been called.
struct Positives {
  Positives(const OrtApi*, const OrtKernelInfo*) {}
  void Compute(const Tensor<float>& x, Tensor<float>& y, Tensor<int64_t>& count) {
    std::vector<float> kept;
    std::copy_if(x.Data(), x.Data() + x.NumberOfElement(), std::back_inserter(kept), [](float v) { return v > 0; });
    std::copy(kept.begin(), kept.end(), y.Allocate({int64_t(kept.size())}));
    *count.Allocate({}) = ++calls;
  }
  int64_t calls = 0;
};

// Without the axes of size 1.
void Squeezed(const Tensor<float>& x, Tensor<float>& y) {
  std::vector<int64_t> shape = x.Shape();
  shape.erase(std::remove(shape.begin(), shape.end(), 1), shape.end());
  std::copy_n(x.Data(), x.NumberOfElement(), y.Allocate(shape));
}

// Goes wrong in the way that its attribute names.
struct Faulty {
  Faulty(const OrtApi*, const OrtKernelInfo* info)
      : how(Ort::ConstKernelInfo(info).GetAttribute<std::string>("how")) {}
  void Compute(OrtKernelContext* raw, const Tensor<float>& x, Tensor<float>& y) {
    Ort::KernelContext context(raw);
    void* data;
    if (how == "null tensor") Ort::ThrowOnError(Ort::GetApi().GetTensorMutableData(nullptr, &data));
    if (how == "wrong handle") Ort::ThrowOnError(Ort::GetApi().GetTensorMutableData(reinterpret_cast<OrtValue*>(raw), &data));
    if (how == "two shapes") context.GetOutput(0, {2, 3}), context.GetOutput(0, {6});
    if (how == "huge") context.GetOutput(0, {1LL << 62, 8});
    if (how == "throw if negative" && x.Data()[0] < 0) throw std::runtime_error("the flux is negative");
    if (how == "throw if negative") std::copy_n(x.Data(), x.NumberOfElement(), y.Allocate(x.Shape()));
    if (how == "overrun") std::fill_n(y.Allocate(x.Shape()), x.NumberOfElement() + 64, 1.f);
    if (how == "log") {
      ORT_CXX_LOG(context.GetLogger(), ORT_LOGGING_LEVEL_ERROR, "the flux is low");
      y.Allocate({0});
    }
    if (how == "throw") throw std::runtime_error("the flux is reversed");
    if (how == "throw a number") throw 42;
    if (how == "negative size") y.Allocate({-3});
    if (how == "open a session") Ort::SessionOptions();
    if (how == "interrupt") {
      raise(SIGINT);
      y.Allocate(x.Shape());
    }
  }
  std::string how;
};

extern "C" OrtStatus* RegisterCustomOps(OrtSessionOptions* options, const OrtApiBase* base) {
  Ort::InitApi(base->GetApi(ORT_API_VERSION));
  using Ort::Custom::CreateLiteCustomOp;
  const char* cpu = "CPUExecutionProvider";
  static const Sum sum;
  static Ort::CustomOpDomain domain = [&] {
    Ort::CustomOpDomain made("test");
    made.Add(&sum);
    made.Add(CreateLiteCustomOp("AddOptional", cpu, AddOptional));
    made.Add(CreateLiteCustomOp("Negate", cpu, Negate<float>));
    made.Add(CreateLiteCustomOp("Negate", cpu, Negate<int32_t>));
    made.Add(CreateLiteCustomOp("OnGpu", "CUDAExecutionProvider", Negate<float>));
    made.Add(CreateLiteCustomOp("Exclaim", cpu, Exclaim));
    made.Add(CreateLiteCustomOp("Reverse", cpu, Reverse));
    made.Add(CreateLiteCustomOp("Sizes", cpu, Sizes));
    made.Add(CreateLiteCustomOp("Roots", cpu, Roots));
    made.Add(CreateLiteCustomOp<Describe>("Describe", cpu));
    made.Add(CreateLiteCustomOp<Shaped>("Shaped", cpu));
    made.Add(CreateLiteCustomOp("Version", cpu, Version<1>, {}, 1, 1));
    made.Add(CreateLiteCustomOp("Version", cpu, Version<2>, {}, 2, 3));
    made.Add(CreateLiteCustomOp<Mirror>("Mirror", cpu));
#if ORT_API_VERSION >= 24
    made.Add(CreateLiteCustomOp<WhoAmI>("WhoAmI", cpu));
#endif
    made.Add(CreateLiteCustomOp<Positives>("Positives", cpu));
    made.Add(CreateLiteCustomOp("Squeezed", cpu, Squeezed));
    made.Add(CreateLiteCustomOp<Census>("Census", cpu));
    made.Add(CreateLiteCustomOp<Faulty>("Faulty", cpu));
    return made;
  }();
  Ort::UnownedSessionOptions(options).Add(domain);
  return nullptr;
}
