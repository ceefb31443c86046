#include "records/tar.h"

#include <algorithm>

namespace feedline::tar {
namespace {

using Text = std::string_view;

constexpr int64_t kBlock = 512;
constexpr int64_t kLargestExtension = 1 << 20;
// Between joined archives: the end of one, in a record of 20 blocks, and an empty one.
constexpr int64_t kMostZeros = 41 * kBlock;
constexpr int64_t kHuge = int64_t{1} << 50;  // stands for any larger number

bool is_one_of(char kind, Text kinds) { return kinds.find(kind) != Text::npos; }
Text until_nul(Text text) { return text.substr(0, text.find('\0')); }
int64_t padded(int64_t size) { return (size + kBlock - 1) / kBlock * kBlock; }

std::optional<int64_t> digits_in(Text digits, int base) {
  int64_t value = 0;
  for (const char digit : digits) {
    if (digit < '0' || digit >= '0' + base) return std::nullopt;
    value = std::min(value * base + (digit - '0'), kHuge);
  }
  return value;
}

std::optional<int64_t> number_in(Text field) {
  if (field[0] == '\x80') {
    int64_t value = 0;
    for (const uint8_t byte : field.substr(1)) value = std::min(value * 256 + byte, kHuge);
    return value;
  }
  constexpr Text kFiller(" \0", 2);
  const size_t first = field.find_first_not_of(kFiller);
  return first == Text::npos ? 0 : digits_in(field.substr(first, field.find_last_not_of(kFiller) + 1 - first), 8);
}

uint32_t sum_of(Text bytes) {
  uint32_t sum = 0;
  for (const uint8_t byte : bytes) sum += byte;
  return sum;
}

// What earlier headers say of the next member.
struct Extension {
  std::optional<Text> path, size;
  bool is_sparse = false, is_given = false;

  void add_pax(Text content) {
    if (content.find("path=") == Text::npos && content.find("size=") == Text::npos) return;
    for (size_t at = 0; at < content.size();) {
      const size_t space = content.find(' ', at), equals = content.find('=', at);
      if (equals == Text::npos || space > equals || space == at || space - at > 9) return;
      const auto length = digits_in(content.substr(at, space - at), 10);
      if (!length) return;
      at = std::max<size_t>(at + *length, equals + 1);
      const Text key = content.substr(space + 1, equals - space - 1);
      const Text value = content.substr(equals + 1, std::max(at, equals + 2) - equals - 2);
      if (key == "path") path = value;
      if (key == "size") size = value;
      is_sparse |= key == "GNU.sparse.realsize" || key == "GNU.sparse.size";
      is_given = true;
    }
  }
};

std::string name_in(Text header) {
  const std::string name(until_nul(header.substr(0, 100)));
  const bool has_prefix = header.substr(257, 6) == Text("ustar\0", 6) && header[345];
  return has_prefix ? std::string(until_nul(header.substr(345, 155))) + "/" + name : name;
}

}  // namespace

std::vector<Member> members(Text data, int64_t largest) {
  std::vector<Member> found;
  Extension extension;
  for (int64_t start = 0, at = 0, zeros = 0; at + kBlock <= static_cast<int64_t>(data.size());) {
    const Text header = data.substr(at, kBlock);
    const uint32_t sum = sum_of(header);
    const uint8_t kind = header[156];
    if (zeros > kMostZeros && sum) found.push_back({at - zeros, {}, kind, at, 0, at});  // members have been wiped out
    zeros = sum ? 0 : zeros + kBlock;
    at += kBlock;
    const Text checksum = header.substr(148, 8);
    const bool is_header = number_in(checksum) == int64_t{sum - sum_of(checksum) + 8 * ' '};
    std::optional<int64_t> size = is_header ? number_in(header.substr(124, 12)) : std::nullopt;
    const bool extends = is_one_of(kind, "xXgLK");
    if (size && extends && *size <= kLargestExtension) {
      if (kind == 'L') extension.path = until_nul(data.substr(at, *size)), extension.is_given = true;
      if (kind == 'x' || kind == 'X') extension.add_pax(data.substr(at, *size));
      at += padded(*size);
      continue;
    }
    if (size && extension.size && !extension.size->empty()) size = digits_in(*extension.size, 10).value_or(*size);
    if (size && !extends && *size <= largest) {
      const uint8_t own_kind = extension.is_sparse ? 'S' : kind;
      const int64_t own_size = is_one_of(own_kind, "123456") ? 0 : *size;
      std::string name = extension.path ? std::string(*extension.path) : name_in(header);
      found.push_back({start, std::move(name), own_kind, at, own_size, at + padded(own_size)});
      at = found.back().end;
    } else if (sum || extension.is_given) {
      found.push_back({start, {}, kind, at, 0, at});
    }
    start = at;
    extension = {};
  }
  return found;
}

}  // namespace feedline::tar
