#include "pack.h"

#include <algorithm>
#include <map>
#include <numeric>

namespace feedline {
namespace {

using Matrix = nb::ndarray<int64_t, nb::ndim<2>, nb::c_contig, nb::device::cpu>;

// Puts each size in turn into the fullest row that has room for it, and of those into the one that has been so longest.
nb::object best_fit(Indices sizes, int64_t length) {
  require_in_range(sizes, length + 1);
  std::vector<int64_t> rows(sizes.size());
  std::multimap<int64_t, int64_t> by_room;
  for (int64_t i = 0, opened = 0; i < static_cast<int64_t>(rows.size()); ++i) {
    auto found = by_room.lower_bound(sizes(i));
    auto row = by_room.extract(found == by_room.end() ? by_room.emplace(length, opened++) : found);
    rows[i] = row.mapped();
    row.key() -= sizes(i);
    by_room.insert(std::move(row));
  }
  return as_array(std::move(rows));
}

// Row r has the segments from firsts[r] to firsts[r + 1], then padding. `write` gets a segment, its number in the row
// and its place.
template <typename Write>
void fill_rows(const Indices& firsts, const Indices& sizes, const Indices& rows, int64_t padding, const Matrix& out,
               Write write) {
  require(firsts.size() && rows.size() == out.shape(0), "the sizes differ");
  require_in_range(rows, firsts.size() - 1);
  ReleasedIfLarge released(out.nbytes());
  for (size_t i = 0, length = out.shape(1); i < rows.size(); ++i) {
    const int64_t first = firsts(rows(i)), count = firsts(rows(i) + 1) - first;
    require(within(first, count, sizes.size()), "a row is out of range");
    int64_t* const row = out.data() + i * length;
    size_t used = 0;
    for (int64_t number = 0; number < count; used += sizes(first + number++)) {
      require(within(used, sizes(first + number), length), "a row is too long");
      write(first + number, number, row + used);
    }
    std::fill(row + used, row + length, padding);
  }
}

// A segment is `counts` tokens from `starts`, and `eos` where its size is larger.
template <typename Token>
void fill_tokens(Vector<const Token> tokens, Indices starts, Indices counts, int64_t eos, int64_t padding,
                 Indices firsts, Indices sizes, Indices rows, Matrix out) {
  require(starts.size() == sizes.size() && counts.size() == sizes.size(), "the sizes differ");
  fill_rows(firsts, sizes, rows, padding, out, [&](int64_t segment, int64_t, int64_t* place) {
    const int64_t start = starts(segment), count = counts(segment), size = sizes(segment);
    require(within(start, count, tokens.size()) && count <= size, "a segment is out of range");
    std::fill(std::copy_n(tokens.data() + start, count, place), place + size, eos);
  });
}

}  // namespace

void bind_packing(nb::module_& module) {
  module.def("best_fit", best_fit);
  module.def("fill_tokens", fill_tokens<int64_t>);
  module.def("fill_tokens", fill_tokens<int32_t>);
  module.def("fill_tokens", fill_tokens<uint16_t>);
  module.def("fill_segment_ids", [](Indices firsts, Indices sizes, Indices rows, Matrix out) {
    fill_rows(firsts, sizes, rows, 0, out,
              [&](int64_t segment, int64_t number, int64_t* place) { std::fill_n(place, sizes(segment), number + 1); });
  });
  module.def("fill_positions", [](Indices firsts, Indices sizes, Indices rows, Matrix out) {
    fill_rows(firsts, sizes, rows, 0, out,
              [&](int64_t segment, int64_t, int64_t* place) { std::iota(place, place + sizes(segment), int64_t{0}); });
  });
}

}  // namespace feedline
