// Remembers where decoding can start within JPEG files. Files are known by their content, so no entry goes stale.
#pragma once

#include <array>
#include <cstdint>
#include <mutex>
#include <string_view>
#include <unordered_map>
#include <vector>

namespace feedline {

struct [[gnu::packed]] SeekPoint {
  uint32_t bit;
  int16_t predictors[3];
};

class SeekIndex {
 public:
  using Key = std::array<uint64_t, 2>;
  static Key key_of(std::string_view file);

  explicit SeekIndex(size_t budget) : budget_(budget) {}

  // Neither waits for long: going without the index changes no pixel, and a fork may have left it locked.
  void find(const Key& key, std::vector<SeekPoint>& points);
  void keep(const Key& key, const std::vector<SeekPoint>& points);
  size_t bytes();

 private:
  struct FirstWord {
    size_t operator()(const Key& key) const noexcept { return key[0]; }
  };

  std::unique_lock<std::mutex> try_lock();

  const size_t budget_;
  size_t used_ = 0;
  std::mutex mutex_;
  std::unordered_map<Key, std::vector<SeekPoint>, FirstWord> entries_;
};

}  // namespace feedline
