#include "image/jpeg.h"

#include <jerror.h>

#include <algorithm>
#include <memory>
#include <utility>

#include "image/orientation.h"

namespace feedline {
namespace {

// Encoders write about ten. Each costs a pass over the picture, so a small file could take minutes.
constexpr int kMaxScans = 500;

// Chroma upsampling looks at neighbours, so the columns at the edge of a partial decode are not the true ones.
constexpr int64_t kColumnMargin = 8;

constexpr std::string_view kEnd = "\xFF\xD9";

// A partial decode may stop above the place where a file was cut, so look for the end marker instead.
bool has_end_marker(std::string_view scans) {
  return scans.size() >= 2 && (scans.substr(scans.size() - 2) == kEnd || scans.find(kEnd) != scans.npos);
}

// The start of libjpeg's private jpeg_entropy_decoder. Versions that have not been checked keep their own decoder.
struct EntropyMethods {
  void (*start_pass)(j_decompress_ptr);
  boolean (*decode_mcu)(j_decompress_ptr, JBLOCKROW*);
};
constexpr bool kKnownLibrary = LIBJPEG_TURBO_VERSION_NUMBER >= 2001000 && LIBJPEG_TURBO_VERSION_NUMBER < 3002000;

// The file's own luma plane differs from this where colours are saturated.
void rgb_to_gray(uint8_t* pixels, size_t count) {
  for (size_t i = 0; i < count; ++i) pixels[i] = gray_of(pixels + 3 * i);
}

}  // namespace

JpegSource::JpegSource(int channels, bool exact, JpegScratch& scratch, SeekIndex* index)
    : channels_(channels), exact_(exact), scratch_(scratch), index_(index) {
  info_.err = jpeg_std_error(&errors_);
  info_.client_data = this;
  errors_.error_exit = fail;
  errors_.emit_message = warn;
  progress_.progress_monitor = count_scans;
}

// libjpeg leaves by longjmp, so `calls` must not hold anything that has a destructor.
template <typename Calls>
void JpegSource::guarded(Problem::Kind kind, Calls calls) {
  if (setjmp(escape_)) {
    if (errors_.msg_code == JERR_OUT_OF_MEMORY) throw std::bad_alloc();  // which is not the file's fault
    throw Problem{kind, message_};
  }
  calls();
}

void JpegSource::fail(j_common_ptr info) {
  auto* self = static_cast<JpegSource*>(info->client_data);
  info->err->format_message(info, self->message_);
  std::longjmp(self->escape_, 1);
}

// After these warnings libjpeg would go on with invented pixels. The others leave the picture whole.
void JpegSource::warn(j_common_ptr info, int) {
  const int code = info->err->msg_code;
  if (code == JWRN_JPEG_EOF || code == JWRN_HIT_MARKER || code == JWRN_HUFF_BAD_CODE || code == JWRN_MUST_RESYNC) {
    fail(info);
  }
}

void JpegSource::count_scans(j_common_ptr info) {
  auto* self = static_cast<JpegSource*>(info->client_data);
  if (self->info_.input_scan_number <= kMaxScans) return;
  std::snprintf(self->message_, sizeof self->message_, "it has more than the limit of %d scans", kMaxScans);
  std::longjmp(self->escape_, 1);
}

void JpegSource::read_header() {
  jpeg_mem_src(&info_, reinterpret_cast<const unsigned char*>(bytes_.data()), bytes_.size());
  jpeg_read_header(&info_, TRUE);
}

void JpegSource::start(std::string_view bytes) {
  bytes_ = bytes;
  guarded(Problem::kNotNative, [&] {
    jpeg_create_decompress(&info_);
    info_.progress = &progress_;
    jpeg_save_markers(&info_, JPEG_APP0 + 1, 0xFFFF);
    read_header();
  });
  entropy_coded_ = bytes.substr(bytes.size() - info_.src->bytes_in_buffer);
}

bool JpegSource::lacks_only_end_marker(std::string_view bytes, int64_t max_pixels) {
  const std::string ended = std::string(bytes).append(kEnd);
  const auto scratch = std::make_unique<JpegScratch>();
  JpegSource source(3, true, *scratch, nullptr);
  jpeg_decompress_struct& info = source.info_;
  try {
    source.start(ended);
    const std::string_view scans = source.entropy_coded_.substr(0, source.entropy_coded_.size() - kEnd.size());
    // Arithmetic decoding takes an early marker for zeros, and gives no warning.
    if (has_end_marker(scans) || info.arith_code || info.image_width > max_pixels / info.image_height) return false;
    source.guarded(Problem::kDamaged, [&] { jpeg_read_coefficients(&info); });
  } catch (const Problem&) {
    return false;
  }
  // A file may also be cut between two scans.
  for (int i = 0; i < info.num_components; ++i) {
    if (!info.comp_info[i].quant_table) return false;
    if (info.progressive_mode && std::count(info.coef_bits[i], info.coef_bits[i] + DCTSIZE2, 0) < DCTSIZE2)
      return false;
  }
  return true;
}

void JpegSource::open(std::string_view bytes, int64_t max_pixels) {
  start(bytes);
  if (!has_end_marker(entropy_coded_)) {
    if (!lacks_only_end_marker(bytes, max_pixels)) {
      throw Problem{Problem::kDamaged, "it is cut off before the JPEG end marker"};
    }
    jpeg_destroy_decompress(&info_);
    start(ended_.assign(bytes).append(kEnd));
  }
  if ((info_.num_components != 1 && info_.num_components != 3) || info_.data_precision != 8 || info_.arith_code) {
    throw Problem{Problem::kNotNative, {}};
  }
}

int JpegSource::orientation() const {
  for (const auto find : {exif_orientation, xmp_orientation}) {
    for (jpeg_saved_marker_ptr marker = info_.marker_list; marker; marker = marker->next) {
      if (const auto found = find({reinterpret_cast<const char*>(marker->data), marker->data_length})) return *found;
    }
  }
  return 1;
}

// libjpeg asks for every MCU in turn, and drops those outside the region. They are not decoded here.
boolean JpegSource::decode_mcu(j_decompress_ptr info, JBLOCKROW* blocks) {
  auto& self = *static_cast<JpegSource*>(info->client_data);
  if (blocks && self.column_ >= self.wanted_columns_.begin && self.column_ < self.wanted_columns_.end &&
      !self.scratch_.scan.decode(self.row_start_ + self.column_, blocks)) {
    ERREXIT(info, JERR_BAD_HUFF_TABLE);
  }
  if (++self.column_ == info->MCUs_per_row) self.row_start_ += std::exchange(self.column_, 0);
  return TRUE;
}

// Unless the scan is unusual.
void JpegSource::take_over_entropy_decoding(Span columns) {
  Scan& scan = scratch_.scan;
  Scan::Layout layout{info_.MCUs_per_row, info_.MCU_rows_in_scan, info_.restart_interval, info_.blocks_in_MCU, {}};
  if (layout.restart_interval > layout.columns) return;
  bool built[2][Scan::kTables] = {};
  for (int i = 0; i < layout.blocks; ++i) {
    const jpeg_component_info& component = *info_.cur_comp_info[info_.MCU_membership[i]];
    const int dc = component.dc_tbl_no, ac = component.ac_tbl_no;
    const JHUFF_TBL &dc_codes = *info_.dc_huff_tbl_ptrs[dc], &ac_codes = *info_.ac_huff_tbl_ptrs[ac];
    if (!std::exchange(built[0][dc], true)) scan.dc_tables[dc].build(dc_codes.bits, dc_codes.huffval, true);
    if (!std::exchange(built[1][ac], true)) scan.ac_tables[ac].build(ac_codes.bits, ac_codes.huffval, false);
    layout.block[i] = {info_.MCU_membership[i], dc, ac};
  }
  if (!scan.open(entropy_coded_, layout)) return;
  wanted_columns_ = columns;
  reinterpret_cast<EntropyMethods*>(info_.entropy)->decode_mcu = decode_mcu;
}

View JpegSource::read(const Region& region, int shrink) {
  const bool one_scan = !info_.progressive_mode && info_.comps_in_scan == info_.num_components;
  if (kKnownLibrary && index_ && one_scan) {
    const SeekIndex::Key key = SeekIndex::key_of(bytes_);
    std::vector<SeekPoint>& points = scratch_.scan.points;
    points.clear();
    index_->find(key, points);
    const size_t known = points.size();
    try {
      const View view = decode(region, shrink, true);
      if (points.size() > known) index_->keep(key, points);
      return view;
    } catch (const Problem&) {
      guarded(Problem::kDamaged, [&] {
        jpeg_abort_decompress(&info_);
        read_header();
      });
    }
  }
  return decode(region, shrink, false);
}

View JpegSource::decode(const Region& region, int shrink, bool seeking) {
  const int decoded_channels = std::max(channels_, info_.num_components);
  JDIMENSION left = 0, width = 0, top = 0;
  guarded(Problem::kDamaged, [&] {
    info_.out_color_space = decoded_channels == 3 ? JCS_RGB : JCS_GRAYSCALE;
    info_.scale_num = 1;
    info_.scale_denom = shrink;
    jpeg_start_decompress(&info_);
    const bool subsampled = info_.max_h_samp_factor > 1;
    left = std::max<int64_t>(0, region.x.begin - subsampled * kColumnMargin);
    width = std::min<int64_t>(info_.output_width, region.x.end + subsampled * kColumnMargin) - left;
    jpeg_crop_scanline(&info_, &left, &width);
    const int64_t mcu_width = (info_.num_components == 1 ? 1 : info_.max_h_samp_factor) * DCTSIZE / shrink;
    if (seeking) take_over_entropy_decoding({left / mcu_width, (left + width + mcu_width - 1) / mcu_width});
    // Released versions of libjpeg-turbo return wrong rows after some skips that end inside a row of blocks.
    const int block_rows = info_.max_v_samp_factor * DCTSIZE / shrink;
    top = region.y.begin / block_rows * block_rows;
    if (top) jpeg_skip_scanlines(&info_, top);
  });

  const int64_t height = region.y.end - top;
  const size_t stride = size_t{width} * decoded_channels;
  uint8_t* pixels = scratch_.pixels.reserve(stride * height);
  guarded(Problem::kDamaged, [&] {
    while (info_.output_scanline < region.y.end) {
      constexpr int64_t kRowsPerCall = 16;
      JSAMPROW rows[kRowsPerCall];
      const int64_t count = std::min(kRowsPerCall, region.y.end - info_.output_scanline);
      for (int64_t i = 0; i < count; ++i) rows[i] = pixels + (info_.output_scanline - top + i) * stride;
      if (!jpeg_read_scanlines(&info_, rows, count)) ERREXIT(&info_, JERR_INPUT_EOF);
    }
  });
  if (decoded_channels != channels_) rgb_to_gray(pixels, width * height);
  const View decoded{pixels, {width, height}, channels_, static_cast<ptrdiff_t>(width) * channels_};
  return decoded.part({{region.x.begin - left, region.x.end - left}, {region.y.begin - top, height}});
}

}  // namespace feedline
