// The NumPy arrays that the bindings take.
#pragma once

#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>

#include <cerrno>
#include <cstdint>
#include <string_view>
#include <vector>

#include "gil.h"

namespace feedline {

namespace nb = nanobind;

template <typename T>
using Vector = nb::ndarray<T, nb::ndim<1>, nb::c_contig, nb::device::cpu>;
using Indices = Vector<const int64_t>;
using Bytes = Vector<const uint8_t>;

inline std::string_view text_in(const Bytes& bytes) {
  return {reinterpret_cast<const char*>(bytes.data()), bytes.size()};
}
inline std::string_view text_in(const Bytes& bytes, size_t start, size_t end) {
  return text_in(bytes).substr(start, end - start);
}

template <typename Item>
nb::object as_array(std::vector<Item>&& items) {
  auto* owned = new std::vector<Item>(std::move(items));
  nb::capsule owner(owned, [](void* memory) noexcept { delete static_cast<std::vector<Item>*>(memory); });
  owned->reserve(1);  // NumPy takes no null pointer
  return nb::ndarray<nb::numpy, Item>(owned->data(), {owned->size()}, owner).cast();
}

inline void require(bool condition, const char* message) {
  if (!condition) throw nb::value_error(message);
}

[[noreturn]] inline void raise_os_error(int number) {
  errno = number;
  PyErr_SetFromErrno(PyExc_OSError);
  throw nb::python_error();
}

inline bool within(size_t start, size_t count, size_t size) { return start <= size && count <= size - start; }

inline void require_spans(size_t size, const Indices& starts, const Indices& ends) {
  require(starts.size() == ends.size(), "the sizes differ");
  for (size_t i = 0; i < starts.size(); ++i)
    require(within(starts(i), ends(i) - starts(i), size), "a span is out of range");
}

inline void require_in_range(const Indices& indices, size_t size) {
  // An index is too large, or negative, if it or its distance from the last has the top bit. That vectorises.
  const int64_t* index = indices.data();
  uint64_t bits = 0;
  for (size_t i = 0, count = indices.size(); i < count; ++i) bits |= index[i] | (size - 1 - index[i]);
  if (bits >> 63) throw nb::index_error("an index is out of range");
}

}  // namespace feedline
