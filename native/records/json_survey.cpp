#include "records/json_survey.h"

#include <algorithm>
#include <utility>

#include "records/json_reader.h"

namespace feedline::json {
namespace {

using Counts = std::array<int64_t, Survey::kTypes>;

bool is_long(std::string_view integer) {
  constexpr std::string_view kLeast = "9007199254740992";  // kLargestExact
  integer.remove_prefix(integer[0] == '-');
  return integer.size() == kLeast.size() ? integer >= kLeast : integer.size() > kLeast.size();
}

bool count_value(Reader& reader, Counts& counts, bool& has_long, Buffer& scratch) {
  const char first = reader.next();
  if (first != '-' && (first < '0' || first > '9')) {
    ++counts[first == '"'   ? Survey::kStr
             : first == '[' ? Survey::kList
             : first == '{' ? Survey::kDict
             : first == 'n' ? Survey::kNone
                            : Survey::kBool];
    return reader.skip_value(scratch);
  }
  const std::string_view digits = reader.number();
  if (digits.empty()) return false;
  const bool is_float = std::any_of(digits.begin(), digits.end(), [](char c) { return c == '.' || c > '9'; });
  ++counts[is_float ? Survey::kFloat : Survey::kInt];
  has_long |= !is_float && is_long(digits);
  return true;
}

}  // namespace

Survey::Field& Survey::field_named(std::string_view name) {
  if (next_ >= fields.size()) next_ = 0;
  if (fields.empty() || fields[next_].name != name) {
    next_ = numbers_.try_emplace(std::string(name), fields.size()).first->second;
    if (next_ == fields.size()) fields.push_back({std::string(name)});
  }
  return fields[next_++];
}

bool Survey::add(std::string_view line) {
  Reader reader(line);
  const auto count_member = [&] {
    if (!reader.key(scratch_)) return false;
    Field& field = field_named({reinterpret_cast<const char*>(scratch_.data()), scratch_.size()});
    if (std::exchange(field.latest_row, rows_) == rows_) return false;  // a key that comes twice
    if (reader.next() != '[') return count_value(reader, field.values, field.has_long, scratch_);
    ++field.values[kList];
    bool unused = false;
    return reader.items("[", "]", [&] { return count_value(reader, field.items, unused, scratch_); });
  };
  const bool is_usual = reader.items("{", "}", count_member) && reader.is_over();
  ++rows_;
  return is_usual;
}

}  // namespace feedline::json
