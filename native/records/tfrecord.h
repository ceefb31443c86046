// TFRecord's framing, and the tf.train.Example and SequenceExample messages in it.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string_view>
#include <vector>

namespace feedline::tfrecord {

// The length that `bytes` start with, if its checksum holds.
std::optional<uint64_t> length_in(std::string_view bytes);

// Adds the start of each whole record, and gives the end of the last. Damage, up to the next header, is one record.
size_t find_starts(std::string_view bytes, bool last, uint64_t largest, std::vector<int64_t>& starts);

struct Feature {
  std::vector<int64_t> rows, counts;  // an entry for each record or, in a feature list, for each step
  std::vector<uint8_t> values;        // float32; or int64, which for bytes are a start and an end in the whole buffer
};

class Examples {
 public:
  enum Kind { kBytes = 1, kFloat, kInt64 };
  static constexpr int kList = kInt64;  // is added to the kind of a feature list

  Examples(std::string_view buffer, uint64_t largest) : buffer_(buffer), largest_(largest) {}

  // Gives what is wrong with the record, of which nothing is then kept; or null.
  const char* add(int64_t row, std::string_view record);

  std::map<std::pair<std::string_view, int>, Feature> features;

 private:
  bool add_example(int64_t row, std::string_view message);
  bool add_entry(int64_t row, std::string_view entry, bool is_list);
  bool add_steps(int64_t row, std::string_view name, const std::vector<std::string_view>& steps, bool is_list);
  bool add_values(std::string_view list, int kind, Feature& feature);

  const std::string_view buffer_;
  const uint64_t largest_;
  std::vector<std::pair<Feature*, size_t>> touched_;  // by this record, with the bytes that they had before
  std::vector<std::string_view> steps_;
};

}  // namespace feedline::tfrecord
