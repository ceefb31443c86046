// Takes any rows from the flat arrays of a table's columns, its leaves: from several pieces, or through packed rows.
// A packed row has the leaves of fixed width and the sizes of the others, and then the bytes of those.
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/vector.h>

#include <cstring>
#include <numeric>

#include "gather.h"
#include "tables/bindings.h"

namespace feedline {
namespace {

using Widths = std::vector<int64_t>;                    // negative for a leaf whose rows vary
using Leaf = std::pair<Bytes, std::optional<Indices>>;  // with the borders of its rows, if they vary
constexpr size_t kTile = 32;                            // rows that stay in the cache while all leaves are copied

size_t stored_width(int64_t width) { return width < 0 ? sizeof width : width; }

size_t head_bytes(const Widths& widths) {
  return std::accumulate(widths.begin(), widths.end(), size_t{0},
                         [](size_t sum, int64_t width) { return sum + stored_width(width); });
}

int64_t size_at(const uint8_t* place) {
  int64_t size;
  std::memcpy(&size, place, sizeof size);
  return size;
}

struct Leaves {
  Leaves(std::vector<Leaf> given, Widths widths_, size_t rows_)
      : arrays(std::move(given)), widths(std::move(widths_)), rows(rows_) {
    require(arrays.size() == widths.size(), "the sizes differ");
    for (size_t leaf = 0; leaf < arrays.size(); ++leaf) {
      const auto& [data, borders] = arrays[leaf];
      require(widths[leaf] < 0 ? borders && borders->size() == rows + 1 : data.size() >= rows * widths[leaf],
              "a leaf is unfit");
      const int64_t* at = widths[leaf] < 0 ? borders->data() : nullptr;
      for (size_t row = 0; at && row < rows; ++row)
        require(within(at[row], at[row + 1] - at[row], data.size()), "a row is unfit");
      pointers.emplace_back(data.data(), at);
    }
  }

  std::string_view cell(size_t leaf, size_t row) const {
    const auto [data, at] = pointers[leaf];
    return {reinterpret_cast<const char*>(data) + at[row], static_cast<size_t>(at[row + 1] - at[row])};
  }

  const std::vector<Leaf> arrays;
  const Widths widths;
  const size_t rows;
  std::vector<std::pair<const uint8_t*, const int64_t*>> pointers;
};

// An array for each leaf, from Python's `allocate(size)`.
std::pair<nb::list, std::vector<uint8_t*>> allocated(const std::vector<size_t>& sizes, nb::callable allocate) {
  std::pair<nb::list, std::vector<uint8_t*>> outs;
  for (const size_t size : sizes) {
    const nb::object array = allocate(size);
    const auto bytes = nb::cast<Vector<uint8_t>>(array, false);
    require(bytes.size() == size, "the sizes differ");
    outs.first.append(array), outs.second.push_back(bytes.data());
  }
  return outs;
}

nb::list gather_leaves(const std::vector<const Leaves*>& pieces, Indices owners, Indices rows, nb::callable allocate) {
  require(!pieces.empty() && owners.size() == rows.size(), "the sizes differ");
  for (const Leaves* piece : pieces) require(piece && piece->widths == pieces[0]->widths, "the pieces differ");
  require_in_range(owners, pieces.size());
  const Widths& widths = pieces[0]->widths;
  const int64_t *owner = owners.data(), *row = rows.data();
  const size_t count = rows.size();
  std::vector<size_t> sizes(widths.size());
  {
    ReleasedIfLarge released(64 * count * widths.size());
    for (size_t i = 0; i < count; ++i) require(static_cast<size_t>(row[i]) < pieces[owner[i]]->rows, "no such row");
    for (size_t leaf = 0; leaf < widths.size(); ++leaf) {
      sizes[leaf] = std::max<int64_t>(widths[leaf], 0) * count;
      for (size_t i = 0; widths[leaf] < 0 && i < count; ++i) sizes[leaf] += pieces[owner[i]]->cell(leaf, row[i]).size();
    }
  }
  auto [arrays, outs] = allocated(sizes, allocate);
  {
    ReleasedIfLarge released(64 * count * widths.size() + std::accumulate(sizes.begin(), sizes.end(), size_t{0}));
    std::vector<const uint8_t*> bases(pieces.size());
    for (size_t leaf = 0; leaf < widths.size(); ++leaf) {
      uint8_t* out = outs[leaf];
      for (size_t i = 0; widths[leaf] < 0 && i < count; ++i) {
        const std::string_view cell = pieces[owner[i]]->cell(leaf, row[i]);
        out = std::copy(cell.begin(), cell.end(), out);
      }
      if (widths[leaf] < 0) continue;
      for (size_t piece = 0; piece < pieces.size(); ++piece) bases[piece] = pieces[piece]->pointers[leaf].first;
      gather_from([&, width = widths[leaf]](size_t i) { return bases[owner[i]] + row[i] * width; }, widths[leaf], count,
                  out);
    }
  }
  return arrays;
}

nb::object packed_sizes(const Leaves& leaves) {
  std::vector<int64_t> sizes(leaves.rows, head_bytes(leaves.widths));
  for (const auto& [_, at] : leaves.pointers) {
    for (size_t row = 0; at && row < leaves.rows; ++row) sizes[row] += at[row + 1] - at[row];
  }
  return as_array(std::move(sizes));
}

void pack_rows(const Leaves& leaves, Vector<uint8_t> out) {
  const size_t head = head_bytes(leaves.widths);
  std::vector<size_t> varying;
  size_t total = head * leaves.rows;
  for (size_t leaf = 0; leaf < leaves.widths.size(); ++leaf) {
    if (const int64_t* at = leaves.pointers[leaf].second) varying.push_back(leaf), total += at[leaves.rows] - at[0];
  }
  require(total == out.size(), "the sizes differ");
  Released released;
  uint8_t *next = out.data(), *rows[kTile];
  for (size_t first = 0; first < leaves.rows; first += kTile) {
    const size_t count = std::min(kTile, leaves.rows - first);
    for (size_t i = 0; i < count; ++i) {
      rows[i] = next, next += head;
      for (const size_t leaf : varying) {
        const std::string_view cell = leaves.cell(leaf, first + i);
        next = std::copy(cell.begin(), cell.end(), next);
      }
    }
    for (size_t leaf = 0, offset = 0; leaf < leaves.widths.size(); offset += stored_width(leaves.widths[leaf++])) {
      const auto [data, at] = leaves.pointers[leaf];
      for (size_t i = 0; at && i < count; ++i) {
        const int64_t size = at[first + i + 1] - at[first + i];
        std::memcpy(rows[i] + offset, &size, sizeof size);
      }
      if (at) continue;
      const uint8_t* const items = data + first * leaves.widths[leaf];
      prefetch_row(items + kTile * leaves.widths[leaf], kTile * leaves.widths[leaf]);
      with_width(leaves.widths[leaf], [=, &rows](auto width) {
        for (size_t i = 0; i < count; ++i) std::memcpy(rows[i] + offset, items + i * width, width);
      });
    }
  }
}

nb::list unpack_rows(Bytes memory, Indices starts, const Widths& widths, nb::callable allocate) {
  const size_t head = head_bytes(widths), count = starts.size();
  const int64_t* start = starts.data();
  std::vector<size_t> sizes(widths.size());
  std::vector<std::pair<size_t, size_t>> varying;  // leaves, and where a row has their sizes
  for (size_t leaf = 0, offset = 0; leaf < widths.size(); offset += stored_width(widths[leaf++])) {
    widths[leaf] < 0 ? void(varying.emplace_back(leaf, offset)) : void(sizes[leaf] = count * widths[leaf]);
  }
  {
    ReleasedIfLarge released(256 * count * varying.size());
    for (size_t i = 0; i < count; ++i) {
      require(within(start[i], head, memory.size()), "a row is cut off");
      size_t end = start[i] + head;
      for (const auto& [leaf, offset] : varying) {
        const int64_t size = size_at(memory.data() + start[i] + offset);
        require(within(end, size, memory.size()), "a row is cut off");
        sizes[leaf] += size, end += size;
      }
    }
  }
  auto made = allocated(sizes, allocate);
  std::vector<uint8_t*>& outs = made.second;
  {
    ReleasedIfLarge released(4 * std::accumulate(sizes.begin(), sizes.end(), size_t{0}));
    const uint8_t* rows[kTile];
    for (size_t first = 0; first < count; first += kTile) {
      const size_t tile = std::min(kTile, count - first);
      for (size_t i = 0; i < tile; ++i) {
        rows[i] = memory.data() + start[first + i];
        if (first + kTile + i < count) prefetch_row(memory.data() + start[first + kTile + i], head);
        const uint8_t* tail = rows[i] + head;
        for (const auto& [leaf, offset] : varying) {
          const int64_t size = size_at(rows[i] + offset);
          outs[leaf] = std::copy_n(tail, size, outs[leaf]), tail += size;
        }
      }
      for (size_t leaf = 0, offset = 0; leaf < widths.size(); offset += stored_width(widths[leaf++])) {
        if (widths[leaf] < 0) continue;
        with_width(widths[leaf], [=, &rows, out = outs[leaf]](auto width) {
          for (size_t i = 0; i < tile; ++i) std::memcpy(out + (first + i) * width, rows[i] + offset, width);
        });
      }
    }
  }
  return made.first;
}

}  // namespace

void bind_leaves(nb::module_& module) {
  nb::class_<Leaves>(module, "Leaves")
      .def(nb::init<std::vector<Leaf>, Widths, size_t>())
      .def("packed_sizes", packed_sizes)
      .def("pack", pack_rows);
  module.def("gather_leaves", gather_leaves);
  module.def("unpack_rows", unpack_rows);
}

}  // namespace feedline
