#include "ctf/parse.h"

#include "ctf/short_numbers.h"

namespace feedline::ctf {
namespace {

constexpr const char* kChanged = "the file has changed since it was opened";

constexpr size_t kWorthVectors = 32;  // bytes of a field

struct Rejected {
  std::string message;
};

[[noreturn, gnu::noinline, gnu::cold]] void reject(const std::string& expected, const char* token, const char* end) {
  constexpr ptrdiff_t kShown = 40;
  const char* stop = std::find_if(token, token + std::min(end - token, kShown), is_blank);
  throw Rejected{"expected " + expected + ", found '" + std::string(token, stop) + "'"};
}

// One-hot labels and the backgrounds of pictures are mostly zeros, which need no parsing.
void parse_dense(const char* at, const char* end, int64_t dim, float* out, bool with_vectors) {
  std::fill_n(out, dim, 0.0f);
  if (with_vectors && parse_short_dense({at, static_cast<size_t>(end - at)}, dim, out)) return;
  const int64_t count = for_each_token<true>(at, end, [&](int64_t number, const char* start, const char* stop) {
    float value = 0;
    if (!parse_token(start, stop, value)) reject("a number", start, stop);
    if (number < dim) out[number] = value;
  });
  if (count != dim) throw Rejected{"expected " + std::to_string(dim) + " values, found " + std::to_string(count)};
}

void parse_sparse(const char* at, const char* end, int64_t dim, Room& room, bool with_vectors) {
  if (with_vectors && parse_short_sparse({at, static_cast<size_t>(end - at)}, dim, room)) return;
  const int64_t count = for_each_token<false>(at, end, [&](int64_t, const char* start, const char* stop) {
    const uint64_t word = eight_bytes(start), colons = first_byte(word, ':');
    const char* colon = colons ? start + __builtin_ctzll(colons) / 8 : std::find(start, stop, ':');
    if (colon == start || colon >= stop) reject("index:value", start, stop);
    const size_t digits = colon - start;
    const int64_t index = colons ? digits_value(word, digits) : id_in({start, digits}).value_or(-1);
    float value = 0;
    if (index < 0 || !parse_token(colon + 1, stop, value)) reject("index:value", start, stop);
    if (index >= dim) reject("an index from 0 to " + std::to_string(dim - 1), start, stop);
    if (room.pairs-- <= 0) throw Rejected{kChanged};
    *room.values++ = value;
    *room.indices++ = static_cast<int32_t>(index);
  });
  *room.row_sizes++ = static_cast<int32_t>(count);
}

std::optional<Mistake> parse(std::string_view text, const std::vector<Stream>& streams, Room* rooms,
                             InstructionSet set) {
  thread_local std::vector<int64_t> latest_lines;
  std::vector<int64_t>& latest_line = latest_lines;
  latest_line.assign(streams.size(), -1);
  int64_t line_number = 0;
  int current = -1;
  try {
    for (; !text.empty(); ++line_number) {
      const std::string_view line = take_line(text), head = head_of(line);
      current = -1;
      if (!head.empty() && !id_in(head)) reject("a sequence id or '|'", head.data(), head.data() + head.size());
      for_each_field(line, [&](std::string_view name, std::string_view values) {
        current = -1;
        if (name.empty()) throw Rejected{"expected a name right after '|'"};
        const size_t number = stream_named(streams, name);
        if (number == streams.size()) return;
        current = static_cast<int>(number);
        if (latest_line[number] == line_number) throw Rejected{"expected it once on a line, found it twice"};
        latest_line[number] = line_number;
        Room& room = rooms[number];
        if (room.samples-- <= 0) throw Rejected{kChanged};
        const Stream& stream = streams[number];
        const char *at = values.data(), *end = at + values.size();
        const bool with_vectors = set >= InstructionSet::kAvx2 && values.size() >= kWorthVectors;
        if (stream.sparse) return parse_sparse(at, end, stream.dim, room, with_vectors);
        parse_dense(at, end, stream.dim, room.values, with_vectors);
        room.values += stream.dim;
      });
    }
  } catch (Rejected& rejected) {
    return Mistake{line_number, current, std::move(rejected.message)};
  }
  for (int number = 0; number < static_cast<int>(streams.size()); ++number) {
    if (latest_line[number] < 0) return Mistake{0, number, "expected a sample in this sequence, found none"};
    if (rooms[number].samples || rooms[number].pairs) return Mistake{0, number, kChanged};
  }
  return {};
}

}  // namespace

std::optional<Mistake> parse_sequence(std::string_view text, const std::vector<Stream>& streams, Room* rooms,
                                      InstructionSet set) {
  return compiled_for(set, [&] { return parse(text, streams, rooms, set); });
}

}  // namespace feedline::ctf
