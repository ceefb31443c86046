// A libFuzzer target: indexes and parses any bytes into buffers of exactly the sizes that the index gives.
#include <cstdlib>
#include <cstring>
#include <memory>

#include "ctf/index.h"
#include "ctf/number.h"
#include "ctf/parse.h"

using namespace feedline::ctf;

namespace {

// Gives all the values and mistakes.
std::string read_with(feedline::InstructionSet set, std::string_view indexed, std::string_view parsed,
                      const std::vector<Stream>& streams) {
  std::string result;
  const auto note = [&](const auto& arrays) {
    for (const auto& array : arrays) result.append(reinterpret_cast<const char*>(array.data()), 4 * array.size());
  };
  Index index(streams);
  index.feed(indexed, 0);
  index.offsets.push_back(indexed.size());
  for (size_t sequence = 0; sequence < index.keys.size(); ++sequence) {
    std::vector<std::vector<float>> values;
    std::vector<std::vector<int32_t>> integers;
    std::vector<Room> rooms;
    for (size_t i = 0; i < streams.size(); ++i) {
      const int64_t samples = index.samples[sequence * streams.size() + i];
      const int64_t pairs = index.pairs[sequence * streams.size() + i];
      rooms.push_back({values.emplace_back(streams[i].sparse ? pairs : samples * streams[i].dim).data(),
                       integers.emplace_back(pairs).data(), integers.emplace_back(samples).data(), samples, pairs});
    }
    const size_t size = index.offsets[sequence + 1] - index.offsets[sequence];
    const auto text = std::make_unique<char[]>(size + 1 + kSlack);
    parsed.copy(text.get(), size, index.offsets[sequence]);
    const auto mistake = parse_sequence({text.get(), size}, streams, rooms.data(), set);
    if (mistake && indexed == parsed && mistake->message.rfind("the file has changed", 0) == 0) std::abort();
    mistake ? void(result += mistake->message) : (note(values), note(integers));
  }
  return result;
}

void read_all(std::string_view indexed, std::string_view parsed, const std::vector<Stream>& streams) {
  const std::string plain = read_with(feedline::InstructionSet::kPortable, indexed, parsed, streams);
  if (read_with(feedline::best_instruction_set(), indexed, parsed, streams) != plain) std::abort();
}

// Whatever is taken for a number must have the C library's value, to one unit in the last place.
void compare_with_strtof(const std::string& text) {
  const std::string padded = text + std::string(kSlack, '\0');
  float ours;
  if (!parse_token(padded.data(), padded.data() + text.size(), ours)) return;
  char* end;
  const float theirs = std::strtof(text.c_str(), &end);
  if (end != text.c_str() + text.size()) std::abort();
  if (std::isnan(ours) != std::isnan(theirs) || (!std::isnan(ours) && std::nextafter(ours, theirs) != theirs))
    std::abort();
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  const std::string_view text(reinterpret_cast<const char*>(data), size);
  const std::vector<Stream> declared{{"x", 2, false}, {"y", 5, true}, {"z", 9, false}};
  std::vector<Stream> inferred;
  infer_streams(text, inferred, 8);
  read_all(text, text, declared);
  read_all(text, text, inferred);
  read_all(text.substr(0, size / 2), text.substr(size / 2), declared);  // a file that has changed since its index
  compare_with_strtof(std::string(text));
  return 0;
}
