#include "image/jpeg/source.h"

#include <jerror.h>

#include <algorithm>

#include "image/orientation.h"

namespace feedline {
namespace {

// Encoders write about ten. Each costs a pass over the picture, so a small file could take minutes.
constexpr int kMaxScans = 500;

// Chroma upsampling looks at neighbours, so the columns at the edge of a partial decode are not the true ones.
constexpr int64_t kColumnMargin = 8;

using jpeg::kEndMarker;

// A partial decode may stop above the place where a file was cut, so look for the end marker instead.
bool has_end_marker(std::string_view scans) {
  return scans.size() >= 2 && (scans.substr(scans.size() - 2) == kEndMarker || scans.find(kEndMarker) != scans.npos);
}

void assign(jpeg::Code& code, const JHUFF_TBL* table, bool is_dc) {
  table ? code.assign(table->bits + 1, table->huffval, is_dc) : code.clear();
}

}  // namespace

JpegSource::JpegSource(int channels, bool exact, Buffer& pixels, JpegScratch* scratch, SeekIndex* index)
    : channels_(channels), exact_(exact), pixels_(pixels), scratch_(scratch), index_(index) {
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

void JpegSource::start(std::string_view bytes) {
  bytes_ = bytes;
  guarded(Problem::kNotNative, [&] {
    jpeg_create_decompress(&info_);
    info_.progress = &progress_;
    jpeg_save_markers(&info_, JPEG_APP0 + 1, 0xFFFF);
    jpeg_mem_src(&info_, reinterpret_cast<const unsigned char*>(bytes.data()), bytes.size());
    jpeg_read_header(&info_, TRUE);
  });
  // Version 3 reads the header of a lossless file, whose first scan has a predictor and no band, but cannot crop it.
  if (!info_.progressive_mode && info_.Ss && !info_.Se) throw Problem{Problem::kNotNative, {}};
  entropy_coded_ = bytes.substr(bytes.size() - info_.src->bytes_in_buffer);
}

bool JpegSource::lacks_only_end_marker(std::string_view bytes, int64_t max_pixels) {
  const std::string ended = std::string(bytes).append(kEndMarker);
  Buffer unused;
  JpegSource source(3, true, unused, nullptr, nullptr);
  jpeg_decompress_struct& info = source.info_;
  try {
    source.start(ended);
    const std::string_view scans = source.entropy_coded_.substr(0, source.entropy_coded_.size() - kEndMarker.size());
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
    start(ended_.assign(bytes).append(kEndMarker));
  }
  if ((info_.num_components != 1 && info_.num_components != 3) || info_.data_precision != 8 || info_.arith_code) {
    throw Problem{Problem::kNotNative, {}};
  }
}

int JpegSource::orientation() const {
  for (const auto find : {orientation_in_exif_segment, orientation_in_xmp_segment}) {
    for (jpeg_saved_marker_ptr marker = info_.marker_list; marker; marker = marker->next) {
      if (const auto found = find({reinterpret_cast<const char*>(marker->data), marker->data_length})) return *found;
    }
  }
  return 1;
}

// False for a kind of file that our own decoders do not take.
bool JpegSource::describe(jpeg::Frame& frame) const {
  const bool is_gray = info_.num_components == 1;
  frame.size = size(), frame.components = info_.num_components, frame.restart_interval = info_.restart_interval;
  frame.across = is_gray ? 1 : info_.comp_info[0].h_samp_factor;
  frame.down = is_gray ? 1 : info_.comp_info[0].v_samp_factor;
  if ((!is_gray && info_.jpeg_color_space != JCS_YCbCr) || frame.across > 2 || frame.down > frame.across) return false;
  for (int i = 0; i < frame.components; ++i) {
    const jpeg_component_info& given = info_.comp_info[i];
    if (i && (given.h_samp_factor != 1 || given.v_samp_factor != 1)) return false;
    if (given.quant_tbl_no >= NUM_QUANT_TBLS || !info_.quant_tbl_ptrs[given.quant_tbl_no]) return false;
    if (std::max(given.dc_tbl_no, given.ac_tbl_no) >= jpeg::Frame::kTables) return false;
    if (!info_.progressive_mode && (i >= info_.comps_in_scan || info_.cur_comp_info[i] != &given)) return false;
    if (i && (given.component_id == frame.component[0].id || given.component_id == frame.component[i - 1].id))
      return false;
    jpeg::Component& component = frame.component[i];
    component.id = given.component_id, component.dc_table = given.dc_tbl_no, component.ac_table = given.ac_tbl_no;
    const UINT16* steps = info_.quant_tbl_ptrs[given.quant_tbl_no]->quantval;
    for (int at = 0; at < DCTSIZE2; ++at) component.quantization.at[jpeg::place_of(at / 8, at % 8)] = steps[at];
  }
  for (int i = 0; i < jpeg::Frame::kTables; ++i) {
    assign(frame.dc[i], info_.dc_huff_tbl_ptrs[i], true);
    assign(frame.ac[i], info_.ac_huff_tbl_ptrs[i], false);
  }
  return true;
}

bool JpegSource::decode_with_our_own(JpegScratch& scratch, const Region& region, int shrink) {
  if (!describe(scratch.frame) || !scratch.planes.start(scratch.frame, region, shrink)) return false;
  if (!info_.progressive_mode)
    return scratch.baseline.decode(scratch.frame, bytes_, entropy_coded_, index_, scratch.planes);
  const size_t scan_header = 8 + 2 * info_.comps_in_scan;
  const std::string_view scans = bytes_.substr(bytes_.size() - entropy_coded_.size() - scan_header);
  return scratch.progressive.decode(scratch.frame, scans, scratch.planes);
}

View JpegSource::read(const Region& region, int shrink) {
  const bool is_ours = scratch_ && decode_with_our_own(*scratch_, region, shrink);
  const View view = is_ours ? scratch_->planes.finish(channels_, pixels_) : decode_with_libjpeg(region, shrink);
  // The file's own luma plane differs from this where colours are saturated.
  return view.channels == channels_ ? view : make_gray(view);
}

View JpegSource::decode_with_libjpeg(const Region& region, int shrink) {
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
    // Released versions of libjpeg-turbo return wrong rows after some skips that end inside a row of blocks.
    const int block_rows = info_.max_v_samp_factor * DCTSIZE / shrink;
    top = region.y.begin / block_rows * block_rows;
    if (top) jpeg_skip_scanlines(&info_, top);
  });

  const int64_t height = region.y.end - top;
  const size_t stride = size_t{width} * decoded_channels;
  uint8_t* pixels = pixels_.reserve(stride * height);
  guarded(Problem::kDamaged, [&] {
    while (info_.output_scanline < region.y.end) {
      constexpr int64_t kRowsPerCall = 16;
      JSAMPROW rows[kRowsPerCall];
      const int64_t count = std::min(kRowsPerCall, region.y.end - info_.output_scanline);
      for (int64_t i = 0; i < count; ++i) rows[i] = pixels + (info_.output_scanline - top + i) * stride;
      if (!jpeg_read_scanlines(&info_, rows, count)) ERREXIT(&info_, JERR_INPUT_EOF);
    }
  });
  const View decoded{pixels, {width, height}, decoded_channels, static_cast<ptrdiff_t>(stride)};
  return decoded.part({{region.x.begin - left, region.x.end - left}, {region.y.begin - top, height}});
}

}  // namespace feedline
