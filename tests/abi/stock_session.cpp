// A stock Ort::Session with a plug-in, on several threads at once. Any release of ORT from 1.16 can be named.
//
//     stock_session LIBONNXRUNTIME PLUGIN MODEL FOLDER
//
// An empty PLUGIN is none. Input N is the file FOLDER/inN, and output N becomes FOLDER/outN: words for the
// type, the rank and each size, and then the elements.

#define ORT_API_MANUAL_INIT
#include <dlfcn.h>
#include <onnxruntime_cxx_api.h>

#include <fstream>
#include <future>
#include <iostream>
#include <iterator>

using Words = std::vector<int64_t>;

size_t Bytes(const Ort::Value& tensor) {
  static const size_t widths[] = {0, 4, 1, 1, 2, 2, 4, 8, 0, 1, 2, 8, 4, 8, 8, 16, 2};
  auto info = tensor.GetTensorTypeAndShapeInfo();
  return info.GetElementCount() * widths[info.GetElementType()];
}

Ort::Value Read(const std::string& path) {
  std::ifstream file(path, std::ios::binary);
  int64_t head[2];
  file.read(reinterpret_cast<char*>(head), sizeof head);
  Words shape(head[1]);
  file.read(reinterpret_cast<char*>(shape.data()), 8 * head[1]);
  auto type = static_cast<ONNXTensorElementDataType>(head[0]);
  auto tensor = Ort::Value::CreateTensor(Ort::AllocatorWithDefaultOptions(), shape.data(), shape.size(), type);
  file.read(tensor.GetTensorMutableData<char>(), Bytes(tensor));
  return tensor;
}

std::string Packed(const Ort::Value& tensor) {
  auto info = tensor.GetTensorTypeAndShapeInfo();
  Words words = info.GetShape();
  words.insert(words.begin(), {info.GetElementType(), int64_t(words.size())});
  return std::string(reinterpret_cast<char*>(words.data()), 8 * words.size()) +
         std::string(tensor.GetTensorData<char>(), Bytes(tensor));
}

void Run(const char* plugin, const char* model, const std::string& folder) {
  Ort::Env env;
  Ort::SessionOptions options;
  options.SetIntraOpNumThreads(2);
  if (*plugin) options.RegisterCustomOpsLibrary(plugin);
  Ort::Session session(env, model, options);

  Ort::AllocatorWithDefaultOptions allocator;
  std::vector<const char*> input_names, output_names;
  std::vector<Ort::Value> inputs;
  for (size_t at = 0; at < session.GetInputCount(); ++at) {
    input_names.push_back(session.GetInputNameAllocated(at, allocator).release());
    inputs.push_back(Read(folder + "/in" + std::to_string(at)));
  }
  for (size_t at = 0; at < session.GetOutputCount(); ++at) {
    output_names.push_back(session.GetOutputNameAllocated(at, allocator).release());
  }
  auto once = [&] {
    std::vector<std::string> outputs;
    for (auto& tensor : session.Run({}, input_names.data(), inputs.data(), inputs.size(), output_names.data(), output_names.size())) {
      outputs.push_back(Packed(tensor));
    }
    return outputs;
  };

  auto first = once();
  std::vector<std::future<void>> threads;
  while (threads.size() < 4) {
    threads.push_back(std::async(std::launch::async, [&] {
      for (int turn = 0; turn < 20; ++turn) {
        if (once() != first && *plugin) throw std::logic_error("a run on another thread differs");
      }
    }));
  }
  for (auto& thread : threads) thread.get();
  for (size_t at = 0; at < first.size(); ++at) std::ofstream(folder + "/out" + std::to_string(at)) << first[at];
}

int main(int, char** argv) {
  void* ort = dlopen(argv[1], RTLD_NOW);
  if (!ort) return std::cerr << dlerror(), 2;
  Ort::InitApi(reinterpret_cast<const OrtApiBase* (*)()>(dlsym(ort, "OrtGetApiBase"))()->GetApi(16));
  try {
    Run(argv[2], argv[3], argv[4]);
  } catch (const Ort::Exception& error) {
    std::cerr << "status " << error.GetOrtErrorCode() << ": " << error.what() << '\n';
    return 1;
  }
}
