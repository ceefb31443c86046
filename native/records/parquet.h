// Reads the statistics from a Parquet footer. pyarrow's accessors for them abort the process on a damaged one.
#pragma once

#include <cstddef>
#include <map>
#include <optional>
#include <string_view>

namespace feedline::parquet {

// What holds of a column in any row group. Large: a bound, read as that type, is an integer that float64 may round.
enum Finding { kNulls = 1, kLargeSigned = 2, kLargeUnsigned = 4, kLargeDecimal = 8 };

// The findings by the number of the column; nothing if `footer` is not in Thrift's compact form.
std::optional<std::map<size_t, int>> statistics(std::string_view footer);

}  // namespace feedline::parquet
