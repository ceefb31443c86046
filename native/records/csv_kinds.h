// What a cell of delimited text looks like, from which the type of its column is found.
#pragma once

#include <array>
#include <cstdint>
#include <string_view>

namespace feedline::csv {

enum Kind {
  kInt,
  kLong,          // 16 to 18 digits, which a float would round
  kId,            // with leading zeros, a plus or more digits than fit
  kPointOrGroup,  // 1.234 may be a fraction or a thousand
  kPoint,
  kMissing,
  kCommaOrGroup,
  kComma,
  kFloat,  // with no decimal mark
  kBool,
  kEmpty,  // these are missing too
  kCells,  // all of them
  kKinds
};
constexpr const char* kKindNames[kKinds] = {"int", "long", "id",    ".?",   ".",     "missing",
                                            ",?",  ",",    "float", "bool", "empty", "cells"};

using KindCounts = std::array<int64_t, kKinds>;

// `cell` is as `first_row` gives it. Spaces and tabs around a value do not count.
void count_kind(std::string_view cell, bool may_be_quoted, KindCounts& counts);

}  // namespace feedline::csv
