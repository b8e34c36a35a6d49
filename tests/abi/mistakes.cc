// A library whose registration makes the mistake that the environment variable MISTAKE names.

#define ORT_API_MANUAL_INIT
#include <onnxruntime_cxx_api.h>

#include <cstdlib>

struct Kernel {
  void Compute(OrtKernelContext* context) {
    if (std::getenv("MISTAKE") == std::string("no output")) return;
    if (std::getenv("MISTAKE") != std::string("none")) throw std::runtime_error("the flux is reversed");
    *Ort::KernelContext(context).GetOutput(0, {1}).GetTensorMutableData<float>() = 1;
  }
};

struct Op : Ort::CustomOpBase<Op, Kernel> {
  void* CreateKernel(const OrtApi&, const OrtKernelInfo*) const {
    if (std::getenv("MISTAKE") == std::string("set-up")) throw std::runtime_error("no capacitor");
    return new Kernel;
  }
  const char* GetName() const { return "Flux"; }
  size_t GetInputTypeCount() const { return 1; }
  ONNXTensorElementDataType GetInputType(size_t) const { return ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT; }
  size_t GetOutputTypeCount() const { return 1; }
  ONNXTensorElementDataType GetOutputType(size_t) const { return ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT; }
};

extern "C" OrtStatus* RegisterCustomOps(OrtSessionOptions* options, const OrtApiBase* base) {
  Ort::InitApi(base->GetApi(ORT_API_VERSION));
  std::string mistake = std::getenv("MISTAKE");
  if (mistake == "throw") throw std::logic_error("no licence");
  if (mistake == "status") return Ort::Status("no licence", ORT_FAIL).release();
  if (mistake == "garbage") return reinterpret_cast<OrtStatus*>(0xdead0000beef8);  // As if it were declared void.

  static Op static_op;
  Op stack_op;
  auto heap_op = std::make_unique<Op>();
  static Ort::CustomOpDomain static_domain("test");
  Ort::CustomOpDomain local_domain("test");

  auto& domain = mistake == "local domain" || mistake == "both" ? local_domain : static_domain;
  bool on_stack = mistake == "stack operator" || mistake == "both";
  domain.Add(on_stack ? &stack_op : mistake == "freed operator" ? heap_op.get() : &static_op);
  Ort::UnownedSessionOptions(options).Add(domain);

  // Its destructor calls the host once Python has gone.
  static Ort::AllocatorWithDefaultOptions allocator;
  static auto memory = allocator.GetAllocation(100);
  return nullptr;
}
