// Two kernels of one name that differ only in output type, and an override of the standard Cast.
// It is an ordinary ORT operator library. With ORT's headers in $HEADERS:
//
//   c++ -std=c++17 -shared -fPIC -I$HEADERS examples/attribute_chooses_type.cc -o casts.so
//   python examples/attribute_chooses_type.py casts.so

#define ORT_API_MANUAL_INIT
#include <onnxruntime_cxx_api.h>

#include <algorithm>

constexpr auto kFloat = ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT;

template <typename To, typename Convert>
void Map(OrtKernelContext* raw, Convert convert) {
  Ort::KernelContext context(raw);
  auto x = context.GetInput(0);
  auto info = x.GetTensorTypeAndShapeInfo();
  const float* in = x.GetTensorData<float>();
  To* out = context.GetOutput(0, info.GetShape()).GetTensorMutableData<To>();
  std::transform(in, in + info.GetElementCount(), out, convert);
}

template <typename To>
struct CustomCastKernel {
  int64_t bits;

  void Compute(OrtKernelContext* context) {
    if (bits != 8 * sizeof(To)) throw std::invalid_argument("'bits' does not match the declared output type");
    Map<To>(context, [](float value) { return To(value); });
  }
};

template <typename To>
struct CustomCast : Ort::CustomOpBase<CustomCast<To>, CustomCastKernel<To>> {
  void* CreateKernel(const OrtApi&, const OrtKernelInfo* info) const {
    return new CustomCastKernel<To>{Ort::ConstKernelInfo(info).GetAttribute<int64_t>("bits")};
  }
  const char* GetName() const { return "CustomCast"; }
  size_t GetInputTypeCount() const { return 1; }
  ONNXTensorElementDataType GetInputType(size_t) const { return kFloat; }
  size_t GetOutputTypeCount() const { return 1; }
  ONNXTensorElementDataType GetOutputType(size_t) const { return Ort::TypeToTensorType<To>::type; }
};

// Clamps, where the standard Cast wraps around. It serves the nodes whose output is declared int8.
struct ClampingKernel {
  void Compute(OrtKernelContext* context) {
    Map<int8_t>(context, [](float value) { return int8_t(std::clamp(value, -128.f, 127.f)); });
  }
};

struct ClampingCast : Ort::CustomOpBase<ClampingCast, ClampingKernel> {
  void* CreateKernel(const OrtApi&, const OrtKernelInfo*) const { return new ClampingKernel; }
  const char* GetName() const { return "Cast"; }
  size_t GetInputTypeCount() const { return 1; }
  ONNXTensorElementDataType GetInputType(size_t) const { return kFloat; }
  size_t GetOutputTypeCount() const { return 1; }
  ONNXTensorElementDataType GetOutputType(size_t) const { return ONNX_TENSOR_ELEMENT_DATA_TYPE_INT8; }
};

extern "C" OrtStatus* RegisterCustomOps(OrtSessionOptions* options, const OrtApiBase* base) {
  Ort::InitApi(base->GetApi(ORT_API_VERSION));
  // All static, since sessions use them long after this function returns.
  static const CustomCast<Ort::Float16_t> to_half;
  static const CustomCast<float> to_single;
  static const ClampingCast clamping;
  static Ort::CustomOpDomain acme("com.acme"), standard("");
  acme.Add(&to_half);
  acme.Add(&to_single);
  standard.Add(&clamping);
  Ort::UnownedSessionOptions(options).Add(acme).Add(standard);
  return nullptr;
}
