#include "ctf/parse.h"

#include <cstring>

#include "ctf/number.h"

namespace feedline::ctf {
namespace {

constexpr const char* kChanged = "the file has changed since it was opened";

struct Rejected {
  std::string message;
};

[[noreturn]] void reject(const std::string& expected, const char* token, const char* end) {
  constexpr ptrdiff_t kShown = 40;
  const char* stop = std::find_if(token, token + std::min(end - token, kShown), is_blank);
  throw Rejected{"expected " + expected + ", found '" + std::string(token, stop) + "'"};
}

const char* skip_blanks(const char* at) {
  while (is_blank(*at)) ++at;
  return at;
}

void parse_dense(const char* at, const char* end, int64_t dim, float* out) {
  constexpr int64_t kZeros = 4;
  int64_t count = 0;
  while ((at = skip_blanks(at)) < end) {
    // One-hot labels and the backgrounds of pictures are long runs of zeros.
    if (end - at >= 2 * kZeros && dim - count >= kZeros && std::memcmp(at, "0 0 0 0 ", 2 * kZeros) == 0) {
      std::fill_n(out + count, kZeros, 0.0f);
      count += kZeros;
      at += 2 * kZeros;
      continue;
    }
    float value;
    const char* after = parse_number(at, end, value);
    if (!after || (after != end && !is_blank(*after))) reject("a number", at, end);
    if (count < dim) out[count] = value;
    ++count;
    at = after + (after != end);
  }
  if (count != dim) throw Rejected{"expected " + std::to_string(dim) + " values, found " + std::to_string(count)};
}

void parse_sparse(const char* at, const char* end, int64_t dim, Room& room) {
  int32_t count = 0;
  while ((at = skip_blanks(at)) < end) {
    const char* after = at;
    int64_t index = 0;
    for (; is_digit(*after); ++after) index = std::min(index * 10 + (*after - '0'), dim);
    float value;
    if (after == at || *after != ':' || !(after = parse_number(after + 1, end, value)) ||
        (after != end && !is_blank(*after))) {
      reject("index:value", at, end);
    }
    if (index >= dim) reject("an index from 0 to " + std::to_string(dim - 1), at, end);
    if (room.pairs-- <= 0) throw Rejected{kChanged};
    *room.values++ = value;
    *room.indices++ = static_cast<int32_t>(index);
    ++count;
    at = after + (after != end);
  }
  *room.row_sizes++ = count;
}

}  // namespace

std::optional<Mistake> parse_sequence(std::string_view text, const std::vector<Stream>& streams, Room* rooms) {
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
        if (stream.sparse) return parse_sparse(values.data(), values.data() + values.size(), stream.dim, room);
        parse_dense(values.data(), values.data() + values.size(), stream.dim, room.values);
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

}  // namespace feedline::ctf
