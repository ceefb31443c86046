#include "ctf/bindings.h"

#include <nanobind/stl/optional.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>
#include <unistd.h>

#include "ctf/index.h"
#include "ctf/parse.h"

namespace feedline {
namespace {

using StreamTuple = std::tuple<nb::bytes, int64_t, bool>;
// Values, indices and row sizes; then, for each sequence: its first sample, its samples, its first pair, its pairs.
using Target = std::tuple<Vector<float>, Vector<int32_t>, Vector<int32_t>, Indices, Indices, Indices, Indices>;

std::vector<ctf::Stream> streams_from(const std::vector<StreamTuple>& tuples) {
  std::vector<ctf::Stream> streams;
  for (const auto& [field, dim, sparse] : tuples) {
    require(dim >= 0 && dim <= INT32_MAX, "a dimension is out of range");
    streams.push_back({std::string(field.c_str(), field.size()), dim, sparse});
  }
  return streams;
}

ctf::Room room_in(const Target& target, const ctf::Stream& stream, size_t row) {
  const auto& [values, indices, row_sizes, first_samples, all_samples, first_pairs, all_pairs] = target;
  const size_t sample = first_samples.data()[row], samples = all_samples.data()[row];
  if (!stream.sparse) {
    require(within(sample, samples, stream.dim ? values.size() / stream.dim : SIZE_MAX), "the room is too small");
    return {values.data() + sample * stream.dim, nullptr, nullptr, static_cast<int64_t>(samples), 0};
  }
  const size_t pair = first_pairs.data()[row], pairs = all_pairs.data()[row];
  require(within(sample, samples, row_sizes.size()) && within(pair, pairs, std::min(values.size(), indices.size())),
          "the room is too small");
  return {values.data() + pair, indices.data() + pair, row_sizes.data() + sample, static_cast<int64_t>(samples),
          static_cast<int64_t>(pairs)};
}

// Gives the row, line, stream and message of the first mistake, or None.
nb::object read_sequences(int descriptor, const std::vector<StreamTuple>& tuples, Indices begins, Indices ends,
                          const std::vector<Target>& targets, InstructionSet set) {
  constexpr int64_t kReadAhead = 1 << 18;
  const std::vector<ctf::Stream> streams = streams_from(tuples);
  const size_t count = begins.size();
  require(ends.size() == count && targets.size() == streams.size(), "the sizes differ");
  for (const auto& [values, indices, row_sizes, a, b, c, d] : targets) {
    require(a.size() == count && b.size() == count && c.size() == count && d.size() == count, "the sizes differ");
  }
  std::optional<ctf::Mistake> mistake;
  size_t row = 0;
  int read_error = 0;
  {
    Released released;
    const int64_t *begin = begins.data(), *end = ends.data();
    std::vector<char> text;
    std::vector<ctf::Room> rooms(streams.size());
    for (size_t last = 0, first = 0; row < count; ++row) {
      require(0 <= begin[row] && begin[row] <= end[row], "a sequence ends before it begins");
      if (row == last) {  // neighbours in the file are read together
        for (first = last++; last < count && begin[last] == end[last - 1] && begin[last] <= end[last] &&
                             end[last] - begin[first] < kReadAhead;) {
          ++last;
        }
        const size_t size = end[last - 1] - begin[first];
        text.resize(std::max(text.size(), size + 1 + ctf::kSlack));
        if (const ssize_t got = pread(descriptor, text.data(), size, begin[first]); got != static_cast<ssize_t>(size)) {
          read_error = got < 0 ? errno : 0;
          mistake = {0, -1, "the file has become shorter since it was opened"};
          break;
        }
      }
      for (size_t i = 0; i < streams.size(); ++i) rooms[i] = room_in(targets[i], streams[i], row);
      char* start = text.data() + (begin[row] - begin[first]);
      const size_t size = end[row] - begin[row];
      const char following = std::exchange(start[size], '\0');
      if ((mistake = ctf::parse_sequence({start, size}, streams, rooms.data(), set))) break;
      start[size] = following;
    }
  }
  if (read_error) raise_os_error(read_error);
  if (!mistake) return nb::none();
  return nb::make_tuple(row, mistake->line, mistake->stream,
                        nb::bytes(mistake->message.data(), mistake->message.size()));
}

}  // namespace

void bind_ctf(nb::module_& module) {
  nb::class_<ctf::Index>(module, "CtfIndex")
      .def(
          "__init__",
          [](ctf::Index* memory, const std::vector<StreamTuple>& streams, std::optional<bool> has_ids,
             int64_t first_id) { new (memory) ctf::Index(streams_from(streams), has_ids, first_id); },
          nb::arg("streams"), nb::arg("has_ids") = nb::none(), nb::arg("first_id") = 0)
      .def_prop_ro("has_ids", &ctf::Index::has_ids)
      .def_prop_ro("line_count", &ctf::Index::line_count)
      .def("feed",
           [](ctf::Index& index, Vector<const uint8_t> text, int64_t offset) {
             Released released;
             index.feed(text_in(text), offset);
           })
      .def("finish", [](ctf::Index& index) {
        return nb::make_tuple(as_array(std::move(index.offsets)), as_array(std::move(index.lines)),
                              as_array(std::move(index.keys)), as_array(std::move(index.samples)),
                              as_array(std::move(index.pairs)));
      });

  module.def("ctf_infer", [](Vector<const uint8_t> text, const std::vector<StreamTuple>& known, size_t most) {
    std::vector<ctf::Stream> streams = streams_from(known);
    {
      Released released;
      ctf::infer_streams(text_in(text), streams, most);
    }
    std::vector<StreamTuple> result;
    for (const auto& [field, dim, sparse] : streams)
      result.emplace_back(nb::bytes(field.data(), field.size()), dim, sparse);
    return result;
  });

  module.def("ctf_read", read_sequences);
}

}  // namespace feedline
