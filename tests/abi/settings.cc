// An operator that reports what a library sees of its host's entries, allocators and tensors.

#include <onnxruntime_c_api.h>

#include <cstdint>
#include <cstdlib>
#include <cstring>

static const OrtApi* api;
static int64_t configured, allocations, releases;
static const OrtMemoryInfo* place;

static void* Create(const OrtCustomOp*, const OrtApi*, const OrtKernelInfo* info) {
  auto* late = new int64_t(0);
#if ORT_API_VERSION >= 24
  OrtKeyValuePairs* pairs;
  const char *const *keys, *const *values;
  size_t count;
  if (api->KernelInfo_GetConfigEntries(info, &pairs)) return late;
  api->AddKeyValuePair(pairs, "extra", "100");
  api->RemoveKeyValuePair(pairs, "custom_op.Report.gain");
  api->GetKeyValuePairs(pairs, &keys, &values, &count);
  for (size_t at = 0; at < count; ++at) *late += atoi(values[at]) * !strchr(keys[at], '.');
  *late += !api->GetKeyValue(pairs, "absent") + atoi(api->GetKeyValue(pairs, "late"));
  api->ReleaseKeyValuePairs(pairs);
#endif
  return late;
}

static void Compute(void* late, OrtKernelContext* context) {
  OrtAllocator own{};
  own.version = 16;
  own.Alloc = [](OrtAllocator*, size_t size) { return ++allocations, malloc(size); };
  own.Free = [](OrtAllocator*, void* memory) { ++releases, free(memory); };
  own.Info = [](const OrtAllocator*) { return place; };
  allocations = releases = 0;

  void *memory, *input, *output;
  const OrtMemoryInfo* info;
  const OrtValue* x;
  OrtValue *scratch, *y;
  int64_t count = 7;
  int failures = !!api->AllocatorAlloc(&own, 8, &memory);
  failures += !!api->AllocatorFree(&own, memory);
  failures += !!api->AllocatorGetInfo(&own, &info);
  failures += !!api->CreateTensorAsOrtValue(&own, &count, 1, ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT, &scratch);
  api->ReleaseValue(scratch);
  failures += !!api->KernelContext_GetInput(context, 0, &x);
  failures += !!api->GetTensorMutableData(const_cast<OrtValue*>(x), &input);
  failures += !!api->KernelContext_GetOutput(context, 0, &count, 1, &y);
  failures += !!api->GetTensorMutableData(y, &output);
  int64_t misaligned = (reinterpret_cast<intptr_t>(input) | reinterpret_cast<intptr_t>(output)) % 64;
  int64_t report[] = {configured, *static_cast<int64_t*>(late), allocations, releases, info == place, misaligned, failures};
  memcpy(output, report, sizeof report);
}

extern "C" OrtStatus* RegisterCustomOps(OrtSessionOptions* options, const OrtApiBase* base) {
  api = base->GetApi(ORT_API_VERSION);
  int has;
  char gain[8] = "-1";
  size_t size = sizeof gain;
  if (auto* status = api->HasSessionConfigEntry(options, "custom_op.Report.gain", &has)) return status;
  if (auto* status = has ? api->GetSessionConfigEntry(options, "custom_op.Report.gain", gain, &size) : nullptr) return status;
  configured = atoi(gain);

  static OrtCustomOp op{};
  op.version = 12;
  op.CreateKernel = Create;
  op.KernelCompute = Compute;
  op.KernelDestroy = [](void* late) { delete static_cast<int64_t*>(late); };
  op.GetName = [](const OrtCustomOp*) { return "Report"; };
  op.GetExecutionProviderType = [](const OrtCustomOp*) { return "CPUExecutionProvider"; };
  op.GetInputType = op.GetOutputType = [](const OrtCustomOp*, size_t) { return ONNX_TENSOR_ELEMENT_DATA_TYPE_INT64; };
  op.GetInputTypeCount = op.GetOutputTypeCount = [](const OrtCustomOp*) { return size_t{1}; };
  op.GetInputCharacteristic = op.GetOutputCharacteristic = [](const OrtCustomOp*, size_t) { return INPUT_OUTPUT_REQUIRED; };
  OrtMemoryInfo* made;
  OrtCustomOpDomain* domain;
  if (auto* status = api->CreateCpuMemoryInfo(OrtDeviceAllocator, OrtMemTypeDefault, &made)) return status;
  place = made;
  if (auto* status = api->CreateCustomOpDomain("test", &domain)) return status;
  if (auto* status = api->CustomOpDomain_Add(domain, &op)) return status;
  return api->AddCustomOpDomain(options, domain);
}
