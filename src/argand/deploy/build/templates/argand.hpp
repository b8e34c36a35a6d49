// The C++ types that all libraries built by Argand share. They need C++17.

#ifndef ARGAND_HPP
#define ARGAND_HPP

#include <algorithm>
#include <array>
#include <complex>
#include <iterator>
#include <memory>
#include <optional>
#include <stdexcept>
#include <string>
#include <vector>

#include "argand.h"

namespace argand {

// Floats of 16 bits, for which C++17 has no types.
struct Float16 { uint16_t bits; };
struct BFloat16 { uint16_t bits; };

class Error : public std::runtime_error {
public:
    Error(argand_status status, const std::string &message) : std::runtime_error(message), status_(status) {}
    explicit Error(argand_status status) : Error(status, argand_status_text(status)) {}

    argand_status status() const noexcept { return status_; }

private:
    argand_status status_;
};

// A tensor whose elements someone else owns, in row-major order.
template <class T, size_t Rank>
class View {
    template <class Container>
    using IfHolds = std::enable_if_t<!std::is_same_v<std::remove_const_t<Container>, View> &&
                                     std::is_convertible_v<decltype(std::data(std::declval<Container &>())), const T *>>;

public:
    using Shape = std::array<int64_t, Rank>;

    View() = default;

    // The elements of a vector, an array or a span. If the model leaves at most one size open, they need no
    // shape. Either way, a call checks that there are as many as it will read.
    template <class Container, class = IfHolds<Container>>
    View(Container &elements) : data_(std::data(elements)), size_(std::size(elements)) {}

    template <class Container, class = IfHolds<Container>>
    View(Container &elements, const Shape &shape) : View(elements) {
        shape_ = shape;
        has_shape_ = true;
    }

    // A bare pointer is taken on trust.
    template <class Pointer, std::enable_if_t<std::is_pointer_v<Pointer>, bool> = true>
    View(const Pointer &data, const Shape &shape) : data_(data), size_(1), shape_(shape), has_shape_(true) {
        for (int64_t size : shape) size_ *= static_cast<size_t>(size);
    }

    // A scalar is held by value.
    template <size_t R = Rank, class = std::enable_if_t<R == 0>>
    View(T value) : size_(1), scalar_(value) {}

    View(const argand_tensor &tensor) : View(static_cast<const T *>(tensor.data), shape_of(tensor)) {}

    const T *data() const { return scalar_ ? &*scalar_ : data_; }
    size_t size() const { return size_; }
    const Shape &shape() const { return shape_; }
    const T *begin() const { return data(); }
    const T *end() const { return data() + size_; }
    const T &operator[](size_t index) const { return data()[index]; }

    // The element at these indices, one for each axis.
    template <class... Index>
    const T &operator()(Index... indices) const {
        static_assert(sizeof...(Index) == Rank, "give one index for each axis");
        int64_t offset = 0;
        [[maybe_unused]] size_t axis = 0;
        ((offset = offset * shape_[axis++] + static_cast<int64_t>(indices)), ...);
        return data()[offset];
    }

    std::vector<T> to_vector() const { return std::vector<T>(begin(), end()); }

    // As the C interface takes it.
    argand_tensor as(const argand_port &port) const {
        argand_tensor tensor = {data(), {}};
        size_t count = 1;
        int open_axis = -1;
        for (int axis = 0; axis < static_cast<int>(Rank); axis++) {
            int64_t size = has_shape_ && (shape_[axis] || port.shape[axis] < 0) ? shape_[axis] : port.shape[axis];
            if (size < 0 && !has_shape_) {
                if (open_axis >= 0) refuse(port, "has several open sizes, so it needs a shape");
                open_axis = axis;
            } else if (size < 0 || __builtin_mul_overflow(count, static_cast<size_t>(size), &count)) {
                refuse(port, "cannot have a size of " + std::to_string(size));
            }
            tensor.shape[axis] = size;
        }
        if (open_axis >= 0) tensor.shape[open_axis] = static_cast<int64_t>(count ? size_ / count : 0);
        if (argand_element_count(&port, &tensor) != size_) {
            refuse(port, "is given " + std::to_string(size_) + " elements, and its shape calls for " +
                             (open_axis >= 0 ? "a multiple of " : "") + std::to_string(count));
        }
        return tensor;
    }

private:
    static Shape shape_of(const argand_tensor &tensor) {
        Shape shape{};
        std::copy_n(tensor.shape, Rank, shape.begin());
        return shape;
    }

    [[noreturn]] static void refuse(const argand_port &port, const std::string &fault) {
        throw Error(ARGAND_INVALID_ARGUMENT, "input '" + std::string(port.name) + "' " + fault);
    }

    const T *data_ = nullptr;
    size_t size_ = 0;
    Shape shape_{};
    bool has_shape_ = false;
    std::optional<T> scalar_;
};

template <class Object, void (*Destroy)(Object *)>
struct Destroyer {
    void operator()(Object *object) const { Destroy(object); }
};

// Owns an object of the C interface.
template <class Object, void (*Destroy)(Object *)>
using Owner = std::unique_ptr<Object, Destroyer<Object, Destroy>>;

}  // namespace argand

#endif
