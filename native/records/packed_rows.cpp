// Turns columns into rows, so that any row is one read, and back. A leaf of varying width has its size before it.
#include <nanobind/stl/pair.h>
#include <nanobind/stl/vector.h>

#include <cstring>

#include "records/bindings.h"

namespace feedline {
namespace {

nb::tuple pack_rows(const std::vector<std::pair<Bytes, Indices>>& leaves, const std::vector<int64_t>& widths) {
  require(!leaves.empty() && leaves.size() == widths.size() && leaves[0].second.size(), "the sizes differ");
  std::vector<int64_t> sizes(leaves[0].second.size() - 1);
  std::vector<uint8_t> rows;
  {
    Released released;
    size_t total = 0;
    for (size_t leaf = 0; leaf < leaves.size(); ++leaf) {
      const auto& [data, borders] = leaves[leaf];
      require(borders.size() == sizes.size() + 1, "the sizes differ");
      for (size_t row = 0; row < sizes.size(); ++row) {
        const int64_t size = borders(row + 1) - borders(row), stored = size + (widths[leaf] < 0 ? 8 : 0);
        require(within(borders(row), size, data.size()) && (widths[leaf] < 0 || size == widths[leaf]),
                "a row is unfit");
        sizes[row] += stored;
        total += stored;
      }
    }
    rows.reserve(total);
    for (size_t row = 0; row < sizes.size(); ++row) {
      for (size_t leaf = 0; leaf < leaves.size(); ++leaf) {
        const auto& [data, borders] = leaves[leaf];
        const int64_t size = borders(row + 1) - borders(row);
        const auto* size_bytes = reinterpret_cast<const uint8_t*>(&size);
        if (widths[leaf] < 0) rows.insert(rows.end(), size_bytes, size_bytes + sizeof size);
        rows.insert(rows.end(), data.data() + borders(row), data.data() + borders(row + 1));
      }
    }
  }
  return nb::make_tuple(as_array(std::move(rows)), as_array(std::move(sizes)));
}

nb::list unpack_rows(Bytes rows, size_t count, const std::vector<int64_t>& widths) {
  const auto each_piece = [&](auto visit) {
    for (size_t row = 0, at = 0; row < count; ++row) {
      for (size_t leaf = 0; leaf < widths.size(); ++leaf) {
        int64_t size = widths[leaf];
        if (size < 0) {
          require(within(at, sizeof size, rows.size()), "a row is cut off");
          std::memcpy(&size, rows.data() + at, sizeof size);
          at += sizeof size;
        }
        require(within(at, size, rows.size()), "a row is cut off");
        visit(leaf, rows.data() + at, size);
        at += size;
      }
    }
  };
  std::vector<std::vector<uint8_t>> leaves(widths.size());
  {
    ReleasedIfLarge released(4 * rows.size());
    std::vector<size_t> totals(widths.size());
    each_piece([&](size_t leaf, const uint8_t*, size_t size) { totals[leaf] += size; });
    for (size_t leaf = 0; leaf < leaves.size(); ++leaf) leaves[leaf].reserve(totals[leaf]);
    each_piece([&](size_t leaf, const uint8_t* piece, size_t size) {
      leaves[leaf].insert(leaves[leaf].end(), piece, piece + size);
    });
  }
  nb::list arrays;
  for (auto& leaf : leaves) arrays.append(as_array(std::move(leaf)));
  return arrays;
}

}  // namespace

void bind_packed_rows(nb::module_& module) {
  module.def("pack_rows", pack_rows);
  module.def("unpack_rows", unpack_rows);
}

}  // namespace feedline
