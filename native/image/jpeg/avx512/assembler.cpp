#ifdef __x86_64__
#include "image/jpeg/avx512/assembler.h"

#include "image/avx512.h"
#include "image/jpeg/symbols.h"

namespace feedline::jpeg {
namespace {

using namespace avx512;

// For each place of a Block, the coefficient's number in the file's order.
constexpr auto kUnzigzag = [] {
  std::array<uint16_t, 64> numbers{};
  for (int number = 0; number < 64; ++number) numbers[kZigzag[number]] = number;
  return numbers;
}();

// With the number of blocks known, the compiler does this with vectors.
template <int kBlocks>
void add_up(const int16_t* differences, int64_t mcus, int16_t (&predictors)[3]) {
  constexpr int kChroma = kBlocks > 1 ? 2 : 0;
  uint16_t sums[3] = {};
  for (; mcus; --mcus, differences += kBlocks) {
    for (int i = 0; i < kBlocks - kChroma; ++i) sums[0] += differences[i];
    for (int i = 0; i < kChroma; ++i) sums[1 + i] += differences[kBlocks - kChroma + i];
  }
  for (int i = 0; i < 3; ++i) predictors[i] = static_cast<int16_t>(predictors[i] + sums[i]);
}

}  // namespace

void Assembler::start(const Frame& frame, Planes& planes) {
  frame_ = &frame, planes_ = &planes, blocks_ = frame.blocks(), columns_ = frame.columns();
  const Region& wanted = planes.wanted();
  started_ = summed_ = 0, end_ = (wanted.y.end - 1) * columns_ + wanted.x.end;
  differences_ = reinterpret_cast<int16_t*>(memory_.reserve((blocks_needed() + kMostTokens + 16) * sizeof(int16_t)));
  std::fill_n(predictors_, 3, 0);
  std::memset(ring_, 0, sizeof ring_);
  plan_group(wanted.y.begin * columns_ + wanted.x.begin);
}

// From that MCU, or from the next row if it is past the region.
void Assembler::plan_group(int64_t mcu) {
  const Span& wanted = planes_->wanted().x;
  int64_t row_start = (mcu - wanted.begin) / columns_ * columns_;
  if (mcu != end_ && mcu == row_start + wanted.end) mcu = (row_start += columns_) + wanted.begin;
  next_ = {mcu, std::min(mcu + kGroupBlocks / blocks_, row_start + wanted.end)};
}

// Also turns each token's count into its place in the ring.
inline int Assembler::find_blocks(Token* tokens, int count, uint16_t lag) {
  constexpr __mmask32 kCounts = 0x55555555;
  const Vector to_place = each32(static_cast<uint16_t>(lag - 1)),
               within_ring = each32(~0xFFFF | (kRingBlocks * 64 - 1));
  Vector indices = _mm512_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15);
  int found = 0;
  for (int i = 0; i < count; i += 16, indices = _mm512_add_epi32(indices, each32(16))) {
    const __mmask16 real = _bzhi_u32(0xFFFF, std::min(count - i, 16));
    const Vector placed = _mm512_add_epi16(_mm512_maskz_loadu_epi32(real, tokens + i), to_place) & within_ring;
    _mm512_mask_storeu_epi32(tokens + i, real, placed);
    const __mmask16 is_dc = _mm512_mask_testn_epi32_mask(real, placed, each32(63));
    const Vector indexed = _mm512_mask_mov_epi16(placed, kCounts, indices);
    store(starts_ + found, _mm512_mask_compress_epi32(indexed, is_dc, indexed));
    found += __builtin_popcount(is_dc);
  }
  for (int i = 0; i < found; i += 16) {
    _mm256_storeu_si256(reinterpret_cast<__m256i*>(differences_ + started_ + i),
                        _mm512_cvtepi32_epi16(_mm512_srli_epi32(load(starts_ + i), 16)));
  }
  return found;
}

inline void Assembler::add_up_dc(int64_t end_mcu) {
  const int16_t* first = differences_ + summed_ * blocks_;
  const int64_t mcus = end_mcu - summed_;
  if (blocks_ == 1) add_up<1>(first, mcus, predictors_);
  if (blocks_ == 3) add_up<3>(first, mcus, predictors_);
  if (blocks_ == 4) add_up<4>(first, mcus, predictors_);
  if (blocks_ == 6) add_up<6>(first, mcus, predictors_);
}

inline void Assembler::hand_over() {
  if (summed_ < next_.begin) add_up_dc(next_.begin);
  const Vector upper = load(kUnzigzag.data()), lower = load(kUnzigzag.data() + 32);
  const size_t first = next_.begin * blocks_, count = next_.size() * blocks_;
  for (size_t i = 0; i < count; ++i) {
    int16_t* given = ring_ + (first + i) % kRingBlocks * 64;
    const Vector early = load(given), late = load(given + 32);
    store(given, Vector{}), store(given + 32, Vector{});
    store(group_[i].at, _mm512_permutex2var_epi16(early, upper, late));
    store(group_[i].at + 32, _mm512_permutex2var_epi16(early, lower, late));
  }
  frame_->undo_dc_differences(group_, group_ + count, predictors_);
  planes_->add(next_.begin, next_.size(), group_);
  plan_group(summed_ = next_.end);
}

[[gnu::flatten]] void Assembler::add(Token* tokens, int count, uint16_t lag) {
  if (is_done()) return;
  const int64_t before = started_;
  started_ += find_blocks(tokens, count, lag);
  const auto start_of = [&](int64_t mcu) {
    const int64_t block = mcu * blocks_;
    return tokens + (block < before ? 0 : block < started_ ? starts_[block - before].after : count);
  };
  while (!is_done()) {
    const Token* const end = start_of(next_.end);
    UNROLLED for (const Token* token = start_of(next_.begin); token < end; ++token) ring_[token->after] = token->value;
    if (next_.end * blocks_ >= started_) return;
    hand_over();
  }
}

}  // namespace feedline::jpeg
#endif
