#include "records/csv_kinds.h"

#include <algorithm>
#include <optional>

namespace feedline::csv {
namespace {

using Text = std::string_view;

// As in _readers/csv/types.py.
constexpr Text kMissingWords[] = {"", "NA", "N/A", "n/a", "#N/A", "NaN", "nan", "null", "NULL", "None"};
constexpr Text kBoolWords[] = {"true", "True", "TRUE", "false", "False", "FALSE"};
constexpr Text kInfiniteWords[] = {"inf", "Inf", "infinity", "Infinity"};

template <size_t kCount>
bool is_among(const Text (&words)[kCount], Text text) {
  return std::find(words, words + kCount, text) != words + kCount;
}

char take_one_of(Text& text, char one, char other) {
  const char found = !text.empty() && (text[0] == one || text[0] == other) ? text[0] : 0;
  text.remove_prefix(found != 0);
  return found;
}

Text take_digits(Text& text) {
  const Text digits =
      text.substr(0, std::find_if(text.begin(), text.end(), [](char c) { return c < '0' || c > '9'; }) - text.begin());
  text.remove_prefix(digits.size());
  return digits;
}

Kind kind_of_integer(char sign, Text digits) {
  if (sign == '+' || digits.size() > 18 || (digits[0] == '0' && digits.size() > 1)) return kId;
  return digits.size() > 15 ? kLong : kInt;
}

std::optional<Kind> kind_of_number(Text text) {
  const char sign = take_one_of(text, '+', '-');
  const Text whole = take_digits(text);
  if (whole.empty() && is_among(kInfiniteWords, text)) return kFloat;
  const char mark = take_one_of(text, '.', ',');
  const Text fraction = take_digits(text);
  const bool has_exponent = take_one_of(text, 'e', 'E');
  if (has_exponent && (take_one_of(text, '+', '-'), take_digits(text).empty())) return {};
  if (!text.empty() || (whole.empty() && fraction.empty())) return {};
  if (!mark) return has_exponent ? kFloat : kind_of_integer(sign, whole);
  const bool may_be_group =
      !has_exponent && fraction.size() == 3 && !whole.empty() && whole.size() <= 3 && whole[0] != '0';
  return mark == '.' ? (may_be_group ? kPointOrGroup : kPoint) : (may_be_group ? kCommaOrGroup : kComma);
}

}  // namespace

void count_kind(Text cell, bool may_be_quoted, KindCounts& counts) {
  const bool is_quoted = may_be_quoted && cell.substr(0, 1) == "\"";
  ++counts[kCells];
  counts[kEmpty] += is_quoted ? cell == "\"\"" : cell.empty();
  if (is_quoted) cell = cell.substr(1, cell.rfind('"') - 1);
  while (take_one_of(cell, ' ', '\t')) continue;
  while (!cell.empty() && (cell.back() == ' ' || cell.back() == '\t')) cell.remove_suffix(1);
  if (const auto kind = kind_of_number(cell)) {
    ++counts[*kind];
  } else {
    counts[kMissing] += is_among(kMissingWords, cell);
    counts[kBool] += is_among(kBoolWords, cell);
  }
}

}  // namespace feedline::csv
