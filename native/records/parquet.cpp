#include "records/parquet.h"

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <cstring>
#include <iterator>

#include "records/varint.h"

namespace feedline::parquet {
namespace {

enum Type { kTrue = 1, kFalse, kByte, kInt16, kInt32, kInt64, kDouble, kBinary, kList, kStruct = 12 };

// The ids of the fields row_groups, columns, meta_data and statistics, each within the one before.
constexpr uint64_t kPath[] = {4, 1, 3, 12};
constexpr uint64_t kOfChunk[] = {6, 7, 9, 11};  // fields of meta_data
constexpr int kAtColumns = 2, kAtChunk = 3, kAtStatistics = std::size(kPath), kOffPath = -1;
constexpr uint64_t kNullCount = 3, kMaxValue = 5,
                   kMinValue = 6;  // of the statistics, whose binary fields are all bounds
constexpr int kDeepest = 32;

struct Malformed {};

int findings_of_bound(std::string_view bound) {
  constexpr int64_t kLarge = int64_t{1} << 53;
  constexpr size_t kLongestDecimal = 32;
  if (bound.empty() || bound.size() > kLongestDecimal) return 0;
  double decimal = static_cast<int8_t>(bound[0]);
  for (const uint8_t byte : bound.substr(1)) decimal = 256 * decimal + byte;
  int64_t integer = 0;
  if (bound.size() == sizeof integer) std::memcpy(&integer, bound.data(), sizeof integer);
  return kLargeSigned * (integer >= kLarge || integer <= -kLarge) |
         kLargeUnsigned * (integer >= kLarge || integer < 0) | kLargeDecimal * (std::abs(decimal) >= kLarge);
}

class Walk {
 public:
  explicit Walk(std::string_view bytes, size_t bounded = -1) : rest_(bytes), bounded_(bounded) {}

  bool succeeds() {
    try {
      value(kStruct, 0, 0);
    } catch (const Malformed&) {
      return false;
    }
    return true;
  }

  std::map<size_t, int> findings;
  std::vector<int64_t> chunks;
  std::vector<std::array<std::string_view, 2>> bounds;

  // `level` is how many fields of the path lead here. Every value takes at least one byte, so no count can stall it.
  void value(int type, int level, int depth) {
    if (depth > kDeepest) throw Malformed();
    switch (type) {
      case kTrue:
      case kFalse:
      case kByte:
        return skip(1);
      case kInt16:
      case kInt32:
      case kInt64:
        varint();
        return;
      case kDouble:
        return skip(8);
      case kBinary:
        return skip(varint());
      case kList:
        return items(level, depth + 1);
      case kStruct:
        return fields(level, depth + 1);
      default:  // Parquet has no sets or maps
        throw Malformed();
    }
  }

 private:
  void items(int level, int depth) {
    const uint8_t header = byte();
    const uint64_t count = header >> 4 == 15 ? varint() : header >> 4;
    for (uint64_t number = 0; number < count; ++number) {
      if (level == kAtColumns) column_ = number, chunks.resize(chunks.size() + std::size(kOfChunk));
      if (level == kAtColumns && number == bounded_) bounds.emplace_back();
      value(header & 15, level, depth);
    }
  }

  void fields(int level, int depth) {
    uint64_t id = 0;
    while (const uint8_t header = byte()) {
      id = header >> 4 ? id + (header >> 4) : varint() >> 1;
      const int type = header & 15;
      if (type == kTrue || type == kFalse) continue;  // a field's type is also its truth value
      if (level == kAtStatistics && type == kBinary) {
        const uint64_t size = varint();
        findings[column_] |= findings_of_bound(rest_.substr(0, size));
        if (column_ == bounded_ && !bounds.empty() && (id == kMinValue || id == kMaxValue))
          bounds.back()[id == kMaxValue] = rest_.substr(0, size);
        skip(size);
      } else if (level == kAtStatistics && type == kInt64 && id == kNullCount) {
        findings[column_] |= varint() ? kNulls : 0;
      } else if (const auto* own = std::find(kOfChunk, std::end(kOfChunk), id);
                 level == kAtChunk && type == kInt64 && own != std::end(kOfChunk) && !chunks.empty()) {
        chunks.end()[own - std::end(kOfChunk)] = varint() >> 1;
      } else {
        const bool on_path = level != kOffPath && level < kAtStatistics && id == kPath[level];
        value(type, on_path ? level + 1 : kOffPath, depth);
      }
    }
  }

  void skip(uint64_t size) {
    if (size > rest_.size()) throw Malformed();
    rest_.remove_prefix(size);
  }

  uint8_t byte() {
    const char* const first = rest_.data();
    skip(1);
    return *first;
  }

  uint64_t varint() {
    uint64_t number;
    if (!take_varint(rest_, number)) throw Malformed();
    return number;
  }

  std::string_view rest_;
  const size_t bounded_;
  size_t column_ = 0;
};

}  // namespace

std::optional<std::map<size_t, int>> statistics(std::string_view footer) {
  Walk walk(footer);
  return walk.succeeds() ? std::optional(walk.findings) : std::nullopt;
}

std::vector<int64_t> chunks(std::string_view footer) {
  Walk walk(footer);
  return walk.succeeds() ? std::move(walk.chunks) : std::vector<int64_t>();
}

std::vector<std::array<std::string_view, 2>> bounds(std::string_view footer, size_t column) {
  Walk walk(footer, column);
  if (!walk.succeeds()) return {};
  return std::move(walk.bounds);
}

}  // namespace feedline::parquet
