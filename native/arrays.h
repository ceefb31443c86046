// The NumPy arrays that the bindings take.
#pragma once

#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>

#include <cstdint>

namespace feedline {

namespace nb = nanobind;

template <typename T>
using Vector = nb::ndarray<T, nb::ndim<1>, nb::c_contig, nb::device::cpu>;
using Indices = Vector<const int64_t>;

inline void require(bool condition, const char* message) {
  if (!condition) throw nb::value_error(message);
}

inline bool within(size_t start, size_t count, size_t size) { return start <= size && count <= size - start; }

inline void require_in_range(const Indices& indices, size_t size) {
  for (size_t i = 0; i < indices.size(); ++i) {
    if (static_cast<size_t>(indices.data()[i]) >= size) throw nb::index_error("an index is out of range");
  }
}

}  // namespace feedline
