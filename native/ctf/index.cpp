#include "ctf/index.h"

#include <algorithm>
#include <utility>

#include "ctf/tokens.h"

namespace feedline::ctf {
namespace {

int64_t count_colons(std::string_view text) {
  if (text.size() < 64) return std::count(text.begin(), text.end(), ':');
  int64_t total = 0;
  size_t start = 0;
  for (; start + 64 < text.size(); start += 64) total += count_bits(places_of(':', &text[start]));
  return total + count_bits(places_of(':', &text[text.size() - 64]) >> (start + 64 - text.size()));
}

}  // namespace

void Index::feed(std::string_view text, int64_t offset) {
  const int64_t end = offset + text.size();
  const size_t width = streams_.size();
  while (!text.empty()) {
    const int64_t line_offset = end - text.size();
    const std::string_view line = take_line(text), head = head_of(line);
    const std::optional<int64_t> id = id_in(head);
    const bool bad_head = !head.empty() && !id;  // the sequence that gets this line fails when it is read
    const bool has_bar = line.find('|') != line.npos;
    if (id) announced_ = id;  // it holds for the next line with data, even from a line with only a comment
    ++line_;
    bool placed = false;
    const auto place = [&] {
      if (std::exchange(placed, true)) return;
      const std::optional<int64_t> own = std::exchange(announced_, std::nullopt);
      if (!has_ids_ && !bad_head) has_ids_ = own.has_value();
      if (has_ids_.value_or(false)) {
        if (current_ && (!own || own == current_)) return;
        keys.push_back(*(current_ = own));
      } else {
        keys.push_back(bad_head && !has_bar ? -1 : data_lines_++);  // a title must not shift the keys of a join
      }
      offsets.push_back(line_offset);
      lines.push_back(line_);
      samples.resize(samples.size() + width);
      pairs.resize(pairs.size() + width);
    };
    if (bad_head || (id && !has_bar)) place();
    for_each_field(line, [&](std::string_view name, std::string_view values) {
      place();
      const size_t stream = stream_named(streams_, name);
      if (stream == width) return;
      ++samples[samples.size() - width + stream];
      if (streams_[stream].sparse) pairs[pairs.size() - width + stream] += count_colons(values);
    });
  }
}

void infer_streams(std::string_view text, std::vector<Stream>& streams, size_t most) {
  while (!text.empty()) {
    for_each_field(take_line(text), [&](std::string_view name, std::string_view values) {
      const size_t number = stream_named(streams, name);
      if (name.empty() || number >= most) return;
      if (number == streams.size()) streams.push_back({std::string(name)});
      Stream& stream = streams[number];
      if (!stream.dim) stream.sparse = values.find(':') != values.npos || trimmed(values).empty();
      if (stream.sparse) {
        for (size_t colon = values.find(':'); colon != values.npos; colon = values.find(':', colon + 1)) {
          size_t start = colon;
          while (start && is_digit(values[start - 1])) --start;
          const int64_t index = id_in(values.substr(start, colon - start)).value_or(0);
          if (index < INT32_MAX) stream.dim = std::max(stream.dim, index + 1);
        }
      } else if (!stream.dim) {
        for (size_t i = 1; i < values.size(); ++i) stream.dim += is_blank(values[i - 1]) && !is_blank(values[i]);
      }
    });
  }
}

}  // namespace feedline::ctf
