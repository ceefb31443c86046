// A libFuzzer target: any bytes as a PNG file, against Pillow. Checksums are mended, and a chunk of the type "rows" is
// compressed into an IDAT, since the fuzzer would get past neither.
#include <libdeflate.h>

#include "fuzz/pillow.h"
#include "image/png/source.h"

using namespace feedline;

namespace {

std::string number(uint32_t value) {
  return {static_cast<char>(value >> 24), static_cast<char>(value >> 16), static_cast<char>(value >> 8),
          static_cast<char>(value)};
}

std::string chunk(const std::string& typed) {
  return number(typed.size() - 4) + typed + number(libdeflate_crc32(0, typed.data(), typed.size()));
}

// Repeats or cuts `given` to the size that the header asks for, with a valid filter at the start of most rows.
std::string packed_rows(const std::string& before, std::string_view given) {
  static libdeflate_compressor* const compressor = libdeflate_alloc_compressor(1);
  std::string rows(given);
  const auto chunks = png::read_chunks(before + chunk("IEND"));
  if (chunks && !given.empty() && chunks->size.width < 1024 && chunks->size.height < 128) {
    const size_t row_bytes = 1 + chunks->bytes_of(chunks->size.width);
    rows.resize(row_bytes * chunks->size.height);
    for (size_t at = 0; at < rows.size(); ++at) {
      const uint8_t byte = given[at % given.size()];
      rows[at] = at % row_bytes || given[0] == 5 ? byte : byte % 5;
    }
  }
  std::string packed(libdeflate_zlib_compress_bound(compressor, rows.size()), '\0');
  packed.resize(libdeflate_zlib_compress(compressor, rows.data(), rows.size(), packed.data(), packed.size()));
  return packed;
}

std::string mended(std::string_view file) {
  std::string out(file.substr(0, 8));
  for (file.remove_prefix(8); file.size() >= 12;) {
    size_t length = 0;
    for (const uint8_t byte : file.substr(0, 4)) length = length << 8 | byte;
    if (length > file.size() - 12) break;
    const bool is_unpacked = file.substr(4, 4) == "rows";
    out += chunk(is_unpacked ? "IDAT" + packed_rows(out, file.substr(8, length))
                             : std::string(file.substr(4, 4 + length)));
    file.remove_prefix(12 + length);
  }
  return out.append(file);
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  static Pillow pillow;
  const std::string_view given(reinterpret_cast<const char*>(data), size);
  if (format_of(given) != Format::kPng) return 0;
  png::read_chunks(given);
  const std::string file = mended(given);
  if (const auto chunks = png::read_chunks(file)) chunks->metadata.orientation();
  pillow.check(file);
  return 0;
}
