// Reads what a Parquet footer says of the columns' chunks. pyarrow's accessors abort the process on a damaged one.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <map>
#include <optional>
#include <string_view>
#include <vector>

namespace feedline::parquet {

// What holds of a column in any row group. Large: a bound, read as that type, is an integer that float64 may round.
enum Finding { kNulls = 1, kLargeSigned = 2, kLargeUnsigned = 4, kLargeDecimal = 8 };

// The findings by the number of the column; nothing if `footer` is not in Thrift's compact form.
std::optional<std::map<size_t, int>> statistics(std::string_view footer);

// Four numbers for each column of each row group: its bytes unpacked and packed, and where its data and dictionary
// start. Those that the footer lacks are 0, and a damaged footer gives fewer.
std::vector<int64_t> chunks(std::string_view footer);

// The least and the greatest value of one column in each row group, as they are stored; empty where it is not known.
std::vector<std::array<std::string_view, 2>> bounds(std::string_view footer, size_t column);

}  // namespace feedline::parquet
