#include "image/jpeg/progressive.h"

#include <numeric>

#include "image/jpeg/bands.h"

namespace feedline::jpeg {
namespace {

constexpr uint8_t kCodes = 0xC4, kScan = 0xDA;
constexpr int kMostScans = 64, kHighestLowBit = 13;

const uint8_t* bytes_of(std::string_view text) { return reinterpret_cast<const uint8_t*>(text.data()); }

}  // namespace

bool ProgressiveDecoder::read_codes(std::string_view segment) {
  constexpr size_t kHeader = 1 + Code::kLongest;
  while (segment.size() >= kHeader) {
    const uint8_t* at = bytes_of(segment);
    const size_t size = std::accumulate(at + 1, at + kHeader, kHeader);
    const int kind = at[0] >> 4, number = at[0] & 15;
    if (size > segment.size() || size > kHeader + 256 || kind > 1 || number >= Frame::kTables) return false;
    (kind ? frame_->ac : frame_->dc)[number].assign(at + 1, at + kHeader, !kind);
    segment.remove_prefix(size);
  }
  return segment.empty();
}

// Only an orderly progression is taken: DC before AC, and each bit once, from the highest down.
bool ProgressiveDecoder::read_header(std::string_view segment, Scan& scan) {
  const uint8_t* at = bytes_of(segment);
  scan.count = segment.empty() ? 0 : *at++;
  if (!scan.count || scan.count > frame_->components || segment.size() != 4u + 2 * scan.count) return false;
  for (int i = 0, component = 0; i < scan.count; ++i, ++component, at += 2) {
    while (component < frame_->components && frame_->component[component].id != at[0]) ++component;
    scan.parts[i] = {component, at[1] >> 4, at[1] & 15};
    if (component == frame_->components || std::max(at[1] >> 4, at[1] & 15) >= Frame::kTables) return false;
  }
  const int high_bit = at[2] >> 4;
  scan.first = at[0], scan.last = at[1], scan.low_bit = at[2] & 15, scan.refines = high_bit;
  const bool is_band = scan.first ? scan.first <= scan.last && scan.last < 64 && scan.count == 1 : !scan.last;
  if (!is_band || scan.low_bit > kHighestLowBit || (high_bit && high_bit != scan.low_bit + 1)) return false;
  for (int i = 0; i < scan.count; ++i) {
    int8_t* known = low_bits_[scan.parts[i].component];
    if (scan.first && known[0] < 0) return false;
    for (int index = scan.first; index <= scan.last; known[index++] = scan.low_bit) {
      if (known[index] != (high_bit ? high_bit : -1)) return false;
    }
  }
  return true;
}

// A scan of one component leaves out the blocks that only fill the last MCUs.
Size ProgressiveDecoder::blocks_of(int component) const {
  return component ? Size{frame_->columns(), frame_->rows()}
                   : Size{(frame_->size.width + 7) / 8, (frame_->size.height + 7) / 8};
}

// Null if it is not wanted.
inline Block* ProgressiveDecoder::block_at(int component, int64_t x, int64_t y) const {
  const int wide = !component && frame_->across > 1, tall = !component && frame_->down > 1;
  const uint64_t column = (x >> wide) - wanted_.x.begin, row = (y >> tall) - wanted_.y.begin;
  const uint64_t columns = wanted_.x.size(), rows = wanted_.y.size();
  if (column >= columns || row >= rows) return nullptr;
  const int within = component ? frame_->across * frame_->down + component - 1 : (y & tall) * 2 + (x & wide);
  return &blocks_[(row * columns + column) * frame_->blocks() + within];
}

bool ProgressiveDecoder::decode_dc(const Scan& scan) {
  WordTable words[3];
  for (int i = 0; i < scan.count && !scan.refines; ++i) {
    if (frame_->dc[scan.parts[i].dc_table].empty()) return false;
    words[i].build(frame_->dc[scan.parts[i].dc_table]);
  }
  uint64_t bit = 0;
  uint32_t predictors[3] = {};
  const auto read = [&](int part, int64_t x, int64_t y) {
    const uint64_t bits = peek(bits_.data(), bit);
    const auto [length, size] = scan.refines ? Code::Word{1, 0} : words[part][bits];
    bit += length + size;
    const uint32_t value = scan.refines ? bits >> 63 : predictors[part] += signed_value(bits << length, size);
    if (Block* block = block_at(scan.parts[part].component, x, y))
      block->at[0] |= static_cast<int16_t>(value << scan.low_bit);
    return length && bit <= bits_.borders().back();
  };
  const bool has_luma_squares = scan.count > 1 && !scan.parts[0].component;
  const int across = has_luma_squares ? frame_->across : 1, down = has_luma_squares ? frame_->down : 1;
  const Size grid = blocks_of(scan.count > 1 ? 1 : scan.parts[0].component);
  for (int64_t y = 0; y < grid.height; ++y) {
    for (int64_t x = 0; x < grid.width; ++x) {
      for (int i = 0; i < across * down; ++i) {
        if (!read(0, x * across + i % 2, y * down + i / 2)) return false;
      }
      for (int part = 1; part < scan.count; ++part) {
        if (!read(part, x, y)) return false;
      }
    }
  }
  return true;
}

bool ProgressiveDecoder::decode_ac(const Scan& scan) {
  const int component = scan.parts[0].component;
  if (frame_->ac[scan.parts[0].ac_table].empty()) return false;
  WordTable words;
  words.build(frame_->ac[scan.parts[0].ac_table]);
  BandReader reader{bits_.data(), words, scan.first, scan.last, scan.low_bit};
  const Size grid = blocks_of(component);
  nonzero_[component].resize(grid.width * grid.height);
  uint64_t* nonzero = nonzero_[component].data();
  const uint64_t end = bits_.borders().back();
  Block unwanted;
  for (int64_t y = 0; y < grid.height; ++y) {
    for (int64_t x = 0; x < grid.width; ++x, ++nonzero) {
      Block *wanted = block_at(component, x, y), &block = wanted ? *wanted : unwanted;
      uint64_t mask = *nonzero;
      if (!(scan.refines ? reader.refine(mask, block, wanted) : reader.read(mask, block)) || reader.bit > end)
        return false;
      *nonzero = mask;
    }
  }
  return true;
}

bool ProgressiveDecoder::decode_scan(const Scan& scan) {
  if (scan.first) return compiled_for(set_, [&] { return decode_ac(scan); });
  return compiled_for(set_, [&] { return decode_dc(scan); });
}

bool ProgressiveDecoder::decode(Frame& frame, std::string_view file, Planes& planes) {
  frame_ = &frame, wanted_ = planes.wanted();
  // Each block takes a bit at least, so a small file cannot claim much memory.
  if (frame.restart_interval || static_cast<size_t>(frame.columns() * frame.rows()) > 8 * file.size()) return false;
  std::memset(low_bits_, -1, sizeof low_bits_);
  for (auto& masks : nonzero_) masks.clear();
  const int64_t row_blocks = wanted_.x.size() * frame.blocks();
  blocks_.assign(wanted_.y.size() * row_blocks, {});

  for (int scans = 0; file.substr(0, 2) != kEndMarker;) {
    if (file.size() < 4 || file[0] != '\xFF') return false;
    const uint8_t marker = file[1];
    const size_t length = bytes_of(file)[2] << 8 | bytes_of(file)[3];
    if (length < 2 || 2 + length > file.size()) return false;
    const std::string_view segment = file.substr(4, length - 2);
    file.remove_prefix(2 + length);
    if (marker == kCodes && read_codes(segment)) continue;
    Scan scan;
    if (marker != kScan || ++scans > kMostScans || !read_header(segment, scan)) return false;
    if (!bits_.read(file) || bits_.borders().size() != 2 || !decode_scan(scan)) return false;
  }
  // Where bits are lacking, libjpeg guesses them from the neighbouring blocks.
  for (int i = 0; i < frame.components; ++i) {
    if (std::count(low_bits_[i], low_bits_[i] + 64, 0) < 64) return false;
  }
  for (int64_t row = 0; row < wanted_.y.size(); ++row) {
    planes.add((wanted_.y.begin + row) * frame.columns() + wanted_.x.begin, wanted_.x.size(),
               &blocks_[row * row_blocks]);
  }
  return true;
}

}  // namespace feedline::jpeg
