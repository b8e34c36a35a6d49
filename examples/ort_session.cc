// Files from `argand portable`, run by ONNX Runtime's own C++ API. It uses nothing newer than 1.14.
//
//     HEADERS=$(dirname $(find $ORT/include -name onnxruntime_cxx_api.h))
//     c++ -std=c++17 ort_session.cc -I$HEADERS -L$ORT/lib -Wl,-rpath,$ORT/lib -lonnxruntime -o ort_session
//     ./ort_session complex_linear.onnx
//     ./ort_session lstm_policy.onnx 3 state.h=next_state.h state.c=next_state.c
//
// It runs a model for a number of steps, and prints each output. INPUT=OUTPUT is a pair of state, as
// `argand inspect` lists them: the input starts at zero, and then takes that output of the step before.
// Nested state is no map to ONNX Runtime: each tensor is an input of its own, named by its path.
// A complex tensor is floats with a last axis of 2, which is how an array of std::complex<float> lies.

#include <onnxruntime_cxx_api.h>

#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <iostream>
#include <map>
#include <stdexcept>
#include <string>
#include <vector>

namespace {

size_t Size(const Ort::Value& tensor) { return tensor.GetTensorTypeAndShapeInfo().GetElementCount(); }

// A tensor of zeros for an input. A size that the model leaves open is 1, unless its name is a number,
// as in the files of PyTorch 2.5.
Ort::Value Zeros(const Ort::Session& session, size_t input) {
  const Ort::TypeInfo type = session.GetInputTypeInfo(input);
  std::vector<int64_t> shape = type.GetTensorTypeAndShapeInfo().GetShape();
  std::vector<const char*> names(shape.size());
  type.GetTensorTypeAndShapeInfo().GetSymbolicDimensions(names.data(), names.size());
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis] < 0) shape[axis] = std::max(std::atoll(names[axis]), 1LL);
  }
  Ort::AllocatorWithDefaultOptions allocator;
  Ort::Value tensor = Ort::Value::CreateTensor<float>(allocator, shape.data(), shape.size());
  std::fill_n(tensor.GetTensorMutableData<float>(), Size(tensor), 0.0f);
  return tensor;
}

// Stands for the application's data.
void Observe(Ort::Value& tensor, int step) {
  float* data = tensor.GetTensorMutableData<float>();
  for (size_t i = 0, size = Size(tensor); i < size; ++i) data[i] = static_cast<float>(std::sin(i + step));
}

void Print(const std::string& name, const Ort::Value& tensor) {
  std::cout << name << ':';
  const float* data = tensor.GetTensorData<float>();
  for (size_t i = 0, size = Size(tensor); i < size; ++i) std::cout << ' ' << data[i];
  std::cout << '\n';
}

size_t Position(const std::vector<std::string>& names, const std::string& name) {
  const auto found = std::find(names.begin(), names.end(), name);
  if (found == names.end()) throw std::invalid_argument("the model has no '" + name + "' on that side");
  return static_cast<size_t>(found - names.begin());
}

std::vector<const char*> Pointers(const std::vector<std::string>& names) {
  std::vector<const char*> pointers;
  for (const std::string& name : names) pointers.push_back(name.c_str());
  return pointers;
}

void Run(const char* path, int steps, const std::vector<std::string>& pairs) {
  Ort::Env env;
  Ort::Session session(env, path, Ort::SessionOptions{});
  Ort::AllocatorWithDefaultOptions allocator;

  std::vector<std::string> input_names, output_names;
  std::vector<Ort::Value> inputs;
  for (size_t i = 0; i < session.GetInputCount(); ++i) {
    input_names.emplace_back(session.GetInputNameAllocated(i, allocator).get());
    inputs.push_back(Zeros(session, i));
  }
  for (size_t i = 0; i < session.GetOutputCount(); ++i) {
    output_names.emplace_back(session.GetOutputNameAllocated(i, allocator).get());
  }

  std::map<size_t, size_t> state;  // From an input to the output that feeds it.
  for (const std::string& pair : pairs) {
    const size_t equals = pair.find('=');
    state[Position(input_names, pair.substr(0, equals))] = Position(output_names, pair.substr(equals + 1));
  }

  for (int step = 0; step < steps; ++step) {
    for (size_t i = 0; i < inputs.size(); ++i) {
      if (!state.count(i)) Observe(inputs[i], step);
    }
    std::vector<Ort::Value> outputs =
        session.Run(Ort::RunOptions{}, Pointers(input_names).data(), inputs.data(), inputs.size(),
                    Pointers(output_names).data(), output_names.size());
    for (const auto& [input, output] : state) inputs[input] = std::move(outputs[output]);
    for (size_t i = 0; i < outputs.size(); ++i) {
      if (outputs[i]) Print(output_names[i], outputs[i]);
    }
  }
}

}  // namespace

int main(int argc, char** argv) {
  if (argc < 2) {
    std::cerr << "usage: ort_session MODEL [STEPS [INPUT=OUTPUT...]]\n";
    return 2;
  }
  try {
    std::cout.precision(9);
    Run(argv[1], argc > 2 ? std::stoi(argv[2]) : 1, {argv + std::min(argc, 3), argv + argc});
  } catch (const std::exception& error) {
    std::cerr << "error: " << error.what() << '\n';
    return 1;
  }
}
