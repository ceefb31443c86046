// The members of a tar archive in memory.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace feedline::tar {

struct Member {
  int64_t start;                    // of its first header
  std::optional<std::string> name;  // none for a block that is not a header
  uint8_t kind;
  int64_t begin, size, end;  // of its content; the end is that of its last block
};

// The last one may reach past the end of `data`. Blocks of zeros are passed over, as between joined archives.
std::vector<Member> members(std::string_view data, int64_t largest);

}  // namespace feedline::tar
