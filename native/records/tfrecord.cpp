#include "records/tfrecord.h"

#include <cstring>

#include "records/crc32c.h"
#include "records/varint.h"

namespace feedline::tfrecord {
namespace {

constexpr size_t kHeader = 12, kFooter = 4;

template <typename Number>
Number load(const char* at) {
  Number value;
  std::memcpy(&value, at, sizeof value);
  return value;
}

bool is_followed_by_checksum(std::string_view bytes) {
  const uint32_t crc = crc32c(bytes);
  return (crc >> 15 | crc << 17) + 0xA282EAD8 == load<uint32_t>(bytes.data() + bytes.size());
}

enum Wire { kVarint = 0, kFixed64 = 1, kDelimited = 2, kFixed32 = 5 };

// Calls visit(number, wire type, the value's bytes) on each field of a protocol buffer, while that gives true.
template <typename Visit>
bool each_field(std::string_view message, Visit visit) {
  while (!message.empty()) {
    uint64_t tag, size;
    if (!take_varint(message, tag) || tag < 8) return false;
    const int wire = tag & 7;
    if (std::string_view rest = message; wire == kVarint) {
      if (!take_varint(rest, size)) return false;
      size = message.size() - rest.size();
    } else if (wire == kFixed64 || wire == kFixed32) {
      size = wire == kFixed64 ? 8 : 4;
    } else if (wire != kDelimited || !take_varint(message, size)) {
      return false;
    }
    if (size > message.size() || !visit(tag >> 3, wire, message.substr(0, size))) return false;
    message.remove_prefix(size);
  }
  return true;
}

void append(std::vector<uint8_t>& values, const void* bytes, size_t size) {
  values.insert(values.end(), static_cast<const uint8_t*>(bytes), static_cast<const uint8_t*>(bytes) + size);
}

}  // namespace

std::optional<uint64_t> length_in(std::string_view bytes) {
  if (bytes.size() < kHeader || !is_followed_by_checksum(bytes.substr(0, 8))) return {};
  return load<uint64_t>(bytes.data());
}

size_t find_starts(std::string_view bytes, bool last, uint64_t largest, std::vector<int64_t>& starts) {
  size_t at = 0;
  while (at < bytes.size()) {
    size_t end = at + 1;
    if (const auto length = length_in(bytes.substr(at)); length && *length <= largest) {
      end = at + kHeader + *length + kFooter;
    } else {
      while (end <= bytes.size() && !length_in(bytes.substr(end))) ++end;
    }
    if (end > bytes.size() && !last) break;
    starts.push_back(at);
    at = std::min(end, bytes.size());
  }
  return at;
}

const char* Examples::add(int64_t row, std::string_view record) {
  const auto length = length_in(record);
  if (!length) return record.size() < kHeader ? "the file is cut off here" : "the checksum of its length is wrong";
  if (*length > largest_) return "its length is over the limit of 1 GiB";
  if (kHeader + *length + kFooter > record.size())
    return "its length reaches past the end of the file, which is cut off";
  const std::string_view message = record.substr(kHeader, *length);
  if (!is_followed_by_checksum(message)) return "the checksum of its data is wrong";
  touched_.clear();
  if (add_example(row, message)) return nullptr;
  for (const auto& [feature, size] : touched_) {
    feature->values.resize(size);
    while (!feature->rows.empty() && feature->rows.back() == row) feature->rows.pop_back();
    feature->counts.resize(feature->rows.size());
  }
  return "it is not a tf.train.Example or SequenceExample";
}

// A SequenceExample has its context where an Example has its features, and then its feature lists.
bool Examples::add_example(int64_t row, std::string_view message) {
  return each_field(message, [&](uint64_t number, int wire, std::string_view entries) {
    return number <= 2 && wire == kDelimited &&
           each_field(entries, [&](uint64_t inner, int inner_wire, std::string_view entry) {
             return inner == 1 && inner_wire == kDelimited && add_entry(row, entry, number == 2);
           });
  });
}

bool Examples::add_entry(int64_t row, std::string_view entry, bool is_list) {
  std::string_view name, content;
  const bool whole = each_field(entry, [&](uint64_t number, int wire, std::string_view value) {
    (number == 1 ? name : content) = value;
    return number <= 2 && wire == kDelimited;
  });
  steps_.assign(!is_list, content);
  const auto keep_step = [&](uint64_t number, int wire, std::string_view step) {
    steps_.push_back(step);
    return number == 1 && wire == kDelimited;
  };
  return whole && (!is_list || each_field(content, keep_step)) && add_steps(row, name, steps_, is_list);
}

// Each step is a tf.train.Feature. An empty one tells no kind, and the others must agree.
bool Examples::add_steps(int64_t row, std::string_view name, const std::vector<std::string_view>& steps, bool is_list) {
  uint64_t kind = 0;
  const auto note_kind = [&](uint64_t number, int wire, std::string_view) {
    if (!kind) kind = number;
    return number == kind && kind <= kInt64 && wire == kDelimited;
  };
  for (const std::string_view step : steps) {
    if (!each_field(step, note_kind)) return false;
  }
  if (!kind) return true;
  Feature& feature = features[{name, kind + is_list * kList}];
  if (!feature.rows.empty() && feature.rows.back() == row) return false;
  touched_.emplace_back(&feature, feature.values.size());
  const auto add_list = [&](uint64_t, int, std::string_view list) { return add_values(list, int(kind), feature); };
  for (const std::string_view step : steps) {
    feature.rows.push_back(row);
    feature.counts.push_back(0);
    if (!each_field(step, add_list)) return false;
  }
  return true;
}

// Numbers may come packed into one field, or each in a field of its own.
bool Examples::add_values(std::string_view list, int kind, Feature& feature) {
  int64_t& count = feature.counts.back();
  return each_field(list, [&](uint64_t number, int wire, std::string_view value) {
    if (number != 1 || (wire != kDelimited && wire != (kind == kFloat ? kFixed32 : kind == kInt64 ? kVarint : -1))) {
      return false;
    }
    if (kind == kFloat) {
      append(feature.values, value.data(), value.size());
      count += value.size() / 4;
      return value.size() % 4 == 0;
    }
    if (kind == kBytes) {
      const int64_t start = value.data() - buffer_.data(), span[] = {start, start + static_cast<int64_t>(value.size())};
      append(feature.values, span, sizeof span);
      ++count;
      return true;
    }
    for (uint64_t item; !value.empty(); ++count) {
      if (!take_varint(value, item)) return false;
      append(feature.values, &item, sizeof item);
    }
    return true;
  });
}

}  // namespace feedline::tfrecord
