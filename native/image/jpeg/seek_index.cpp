#include "image/jpeg/seek_index.h"

#include <algorithm>
#include <cstring>
#include <random>

#include "random.h"

namespace feedline {
namespace {

constexpr size_t kEntryOverhead = 96;  // the map's node and bucket, and the allocator's headers
constexpr int kLockAttempts = 1000;

}  // namespace

// The seed is drawn anew in each process, so that no file can be made to collide with another.
SeekIndex::Key SeekIndex::key_of(std::string_view file) {
  constexpr size_t kLanes = 4, kStripe = 16 * kLanes;
  static const uint64_t seed = uint64_t{std::random_device()()} << 32 | std::random_device()();
  Random random(seed + file.size());
  const uint64_t mask = random.bits();
  uint64_t lanes[kLanes];
  for (uint64_t& lane : lanes) lane = random.bits();
  const auto absorb = [&](const char* stripe) {
    for (size_t i = 0; i < kLanes; ++i) {
      uint64_t words[2];
      std::memcpy(words, stripe + sizeof words * i, sizeof words);
      const __uint128_t product = static_cast<__uint128_t>(words[0] ^ mask) * (words[1] ^ lanes[i]);
      lanes[i] = static_cast<uint64_t>(product) ^ static_cast<uint64_t>(product >> 64);
    }
  };
  for (; file.size() >= kStripe; file.remove_prefix(kStripe)) absorb(file.data());
  char last[kStripe] = {};
  file.copy(last, kStripe);
  absorb(last);
  return {mix(mix(lanes[0]) + lanes[1]) + lanes[2], mix(mix(lanes[2]) + lanes[3]) + lanes[0]};
}

std::unique_lock<std::mutex> SeekIndex::try_lock() {
  std::unique_lock lock(mutex_, std::defer_lock);
  for (int attempt = 0; attempt < kLockAttempts && !lock.try_lock();) ++attempt;
  return lock;
}

void SeekIndex::find(const Key& key, std::vector<SeekPoint>& points) {
  if (const auto lock = try_lock()) {
    if (const auto entry = entries_.find(key); entry != entries_.end()) points = entry->second;
  }
}

// A full index keeps what it has: in a shuffled pass no entry is worth more than another.
void SeekIndex::keep(const Key& key, const std::vector<SeekPoint>& points) {
  const auto lock = try_lock();
  if (!lock) return;
  const auto entry = entries_.find(key);
  const size_t had = entry == entries_.end() ? 0 : kEntryOverhead + entry->second.size() * sizeof(SeekPoint);
  const size_t needs = kEntryOverhead + points.size() * sizeof(SeekPoint);
  if (needs <= had || used_ + needs - had > budget_) return;
  entries_[key] = std::vector(points);
  used_ += needs - had;
}

size_t SeekIndex::bytes() {
  const std::lock_guard lock(mutex_);
  return used_;
}

}  // namespace feedline
