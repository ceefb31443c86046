// A libFuzzer target: any bytes as a JPEG. Our own decoders must give libjpeg's pixels, and the same outcome with every
// instruction set, and before and after the seek index knows the file.
#include "fuzz/picture.h"
#include "image/jpeg/source.h"

using namespace feedline;

namespace {

// Some block has twice the energy that pixels can have. Sums then overflow, and libjpeg's own versions disagree.
bool has_impossible_block(std::string_view file) {
  static std::jmp_buf escape;
  jpeg_error_mgr errors;
  jpeg_decompress_struct info{};
  info.err = jpeg_std_error(&errors);
  errors.error_exit = [](j_common_ptr) { std::longjmp(escape, 1); };
  errors.emit_message = [](j_common_ptr, int) {};
  volatile bool is_impossible = false;
  jpeg_create_decompress(&info);
  if (setjmp(escape)) {
    is_impossible = true;  // it cannot be told
  } else {
    jpeg_mem_src(&info, reinterpret_cast<const uint8_t*>(file.data()), file.size());
    jpeg_read_header(&info, TRUE);
    jvirt_barray_ptr* planes = jpeg_read_coefficients(&info);
    for (int i = 0; i < info.num_components; ++i) {
      const jpeg_component_info& component = info.comp_info[i];
      for (JDIMENSION y = 0; y < component.height_in_blocks; ++y) {
        const JBLOCKROW row =
            *info.mem->access_virt_barray(reinterpret_cast<j_common_ptr>(&info), planes[i], y, 1, FALSE);
        for (JDIMENSION x = 0; x < component.width_in_blocks; ++x) {
          double energy = 0;
          for (int at = 0; at < 64; ++at) energy += std::pow(1.0 * row[x][at] * component.quant_table->quantval[at], 2);
          if (energy >= 2048.0 * 2048) is_impossible = true;
        }
      }
    }
  }
  jpeg_destroy_decompress(&info);
  return is_impossible;
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  const std::string_view file(reinterpret_cast<const char*>(data), size);
  const uint64_t seed = std::hash<std::string_view>()(file);
  const bool is_cropped = seed % 3;
  SeekIndex index(1 << 20);
  const auto ours = Attempt{seed, is_cropped}.on(file);
  const InstructionSet without_waves = std::min(best_instruction_set(), InstructionSet::kAvx2);
  if (ours != Attempt{seed, is_cropped, without_waves}.on(file)) std::abort();
  Attempt{seed + 4, true, without_waves, JpegDecoders::kBoth, &index}.on(file);
  if (ours != Attempt{seed, is_cropped, InstructionSet::kPortable, JpegDecoders::kBoth, &index}.on(file)) std::abort();
  // libjpeg also sees damage that lies beside a crop.
  const auto theirs = Attempt{seed, is_cropped, best_instruction_set(), JpegDecoders::kLibjpeg}.on(file);
  if (theirs ? !ours || (ours != theirs && !has_impossible_block(file)) : ours && !is_cropped) std::abort();
  return 0;
}
