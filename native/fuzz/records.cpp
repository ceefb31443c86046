// A libFuzzer target: any bytes as a TFRecord file, a well-framed record's message, CSV, JSON, tar and a Parquet
// footer.
#include <cstdio>
#include <cstdlib>
#include <string>

#include "records/crc32c.h"
#include "records/csv.h"
#include "records/csv_kinds.h"
#include "records/json.h"
#include "records/json_survey.h"
#include "records/parquet.h"
#include "records/tar.h"
#include "records/tfrecord.h"

using namespace feedline;

namespace {

void read_all(const std::string& text) {
  const std::vector<char> exact(text.begin(), text.end());
  const std::string_view file(exact.data(), exact.size());
  std::vector<int64_t> starts;
  starts.push_back(tfrecord::find_starts(file, true, 1 << 20, starts));
  tfrecord::Examples examples(file, 1 << 20);
  for (size_t i = 0; i + 1 < starts.size(); ++i) examples.add(i, file.substr(starts[i], starts[i + 1] - starts[i]));
  for (const auto& [key, feature] : examples.features) {
    size_t count = 0;
    for (const int64_t one : feature.counts) count += one;
    if (feature.values.size() != count * (key.second % 3 == 1 ? 16 : key.second % 3 == 2 ? 4 : 8)) std::abort();
  }
}

void read_json(std::string_view line) {
  json::Survey survey;
  if (survey.add(line) && !survey.add(line)) std::abort();
  for (int kind = json::kText; kind <= json::kFloats; ++kind) {
    std::vector<json::Column> columns = {{"a", static_cast<json::Kind>(kind)}, {"b", json::kText}};
    if (json::add_object(line, columns, true) && columns[0].lengths.size() != 1) std::abort();
  }
}

// After a good header of that kind, which the fuzzer would not find.
void read_tar(std::string_view content, char kind) {
  std::string archive(512, '\0');
  archive[156] = kind;
  std::snprintf(&archive[124], 12, "%o", static_cast<unsigned>(content.size()));
  unsigned sum = 8 * ' ';
  for (const uint8_t byte : archive) sum += byte;
  std::snprintf(&archive[148], 8, "%o", sum);
  archive += content;
  const std::vector<char> exact(archive.begin(), archive.end());
  tar::members({exact.data(), exact.size()}, 1 << 20);
  tar::members(archive + std::string(-content.size() % 512, '\0') + archive, 1 << 20);
}

std::string with_checksum(std::string_view bytes) {
  const uint32_t crc = crc32c(bytes), masked = (crc >> 15 | crc << 17) + 0xA282EAD8;
  if (crc != portable_crc32c(bytes)) std::abort();
  return std::string(bytes).append(reinterpret_cast<const char*>(&masked), sizeof masked);
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  std::string_view text(reinterpret_cast<const char*>(data), size);
  const std::string record = with_checksum({reinterpret_cast<const char*>(&size), sizeof size}) + with_checksum(text);
  read_all(record + std::string(text) + record);
  read_json(text);
  for (const char kind : {'x', 'L', '0'}) read_tar(text, kind);
  if (json::find_items(text).used > size) std::abort();
  parquet::bounds(text, 0);
  csv::KindCounts kinds{};
  csv::count_kind(text, size % 2, kinds);
  if (kinds[csv::kCells] != 1) std::abort();
  std::vector<uint8_t> joined;
  while (const auto row = csv::first_row(text, ',', size % 3, false)) {
    csv::append_row(text, *row, ',', size % 3, 1, 1 + size % 4, joined);
    text.remove_prefix(row->next);
  }
  csv::first_row(text, ',', size % 3, true);
  return 0;
}
