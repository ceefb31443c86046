// Counts the kinds of value that each field of JSON Lines has. An unusual line is declined, and left to Python's
// parser.
#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

namespace feedline::json {

class Survey {
 public:
  enum Type { kNone, kBool, kInt, kFloat, kStr, kList, kDict, kTypes };
  static constexpr const char* kNames[kTypes] = {"NoneType", "bool", "int", "float", "str", "list", "dict"};

  struct Field {
    std::string name;
    std::array<int64_t, kTypes> values{}, items{};  // the latter of its lists
    bool has_long = false;                          // an integer that a float would round
    int64_t latest_row = -1;
  };

  std::vector<Field> fields;  // in the order of their first appearance

  // After false, the fields are of no use.
  bool add(std::string_view line);

 private:
  Field& field_named(std::string_view name);

  int64_t rows_ = 0;
  size_t next_ = 0;  // keys mostly come in one order
  std::unordered_map<std::string, size_t> numbers_;
  std::vector<uint8_t> scratch_;
};

}  // namespace feedline::json
