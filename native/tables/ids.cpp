// Turns text and numbers into ids, by a hash or a vocabulary. docs/tables.md defines the keys and the hash: trained
// models depend on their exact values.
#include <nanobind/stl/optional.h>

#include <charconv>
#include <cstring>

#include "random.h"
#include "tables/bindings.h"

namespace feedline {
namespace {

constexpr std::string_view kMissing = "\xFE";

template <typename Word>
uint64_t load(const char* at) {
  Word word;
  std::memcpy(&word, at, sizeof word);
  return word;
}

inline uint64_t hash_of(std::string_view key) {
  const char* at = key.data();
  size_t left = key.size();
  uint64_t state = left * kGoldenGamma;
  for (; left > 8; left -= 8, at += 8) state = mix(state ^ load<uint64_t>(at));
  // The last bytes with zeros after them, from loads that overlap.
  const auto byte = [&](size_t i) { return load<uint8_t>(at + i) << 8 * i; };
  const uint64_t last = left >= 4 ? load<uint32_t>(at) | load<uint32_t>(at + left - 4) << 8 * (left - 4)
                        : left    ? byte(0) | byte(left / 2) | byte(left - 1)
                                  : 0;
  return mix(state ^ last);
}

template <typename Number>
std::string_view key_of(Number number, char (&buffer)[24]) {
  if constexpr (std::is_floating_point_v<Number>) {
    if (number != number) return kMissing;
    if (std::abs(number) < 0x1p63 && number == static_cast<int64_t>(number))
      return key_of(static_cast<int64_t>(number), buffer);
    buffer[0] = '\xFF';
    std::memcpy(buffer + 1, &number, sizeof number);
    return {buffer, 1 + sizeof number};
  } else {
    return {buffer, static_cast<size_t>(std::to_chars(buffer, std::end(buffer), number).ptr - buffer)};
  }
}

std::string_view entry_of(const Bytes& data, const int64_t* borders, size_t entry) {
  require(within(borders[entry], borders[entry + 1] - borders[entry], data.size()), "a text is out of range");
  return {reinterpret_cast<const char*>(data.data()) + borders[entry],
          static_cast<size_t>(borders[entry + 1] - borders[entry])};
}

struct Buckets {
  uint64_t count;
  int64_t id_of(std::string_view key) const { return static_cast<int64_t>(__uint128_t{hash_of(key)} * count >> 64); }
};

class Vocabulary {
 public:
  Vocabulary(Bytes data, Indices borders, Indices ids, int64_t unknown) : data_(data), unknown_(unknown) {
    require(borders.size() == ids.size() + 1, "the sizes differ");
    size_t size = 2;
    while (size < 2 * ids.size()) size *= 2;
    slots_.resize(size);
    for (size_t entry = 0; entry < ids.size(); ++entry) {
      const std::string_view key = entry_of(data, borders.data(), entry);
      slots_[place_of(key)] = {key, hash_of(key) | 1, ids(entry)};
    }
  }

  int64_t id_of(std::string_view key) const {
    const Slot& slot = slots_[place_of(key)];
    return slot.mark ? slot.id : unknown_;
  }

 private:
  struct Slot {
    std::string_view key;
    uint64_t mark = 0;  // its hash, made odd; 0 for an empty slot
    int64_t id = 0;
  };

  size_t place_of(std::string_view key) const {
    const uint64_t mark = hash_of(key) | 1;
    for (size_t place = mark >> 1;; ++place) {
      const Slot& slot = slots_[place &= slots_.size() - 1];
      if (!slot.mark || (slot.mark == mark && slot.key == key)) return place;
    }
  }

  const Bytes data_;
  const int64_t unknown_;
  std::vector<Slot> slots_;
};

// A row has the entry that its code names, or none for -1. Without codes, row n has entry n.
template <typename Ids>
void ids_of_texts(const Ids& ids, Bytes data, Indices borders, std::optional<Indices> codes, Vector<int64_t> out) {
  require(borders.size() && out.size() == (codes ? codes->size() : borders.size() - 1), "the sizes differ");
  const size_t entries = borders.size() - 1, rows = out.size();
  const auto id_of = [&](int64_t entry) {
    return ids.id_of(entry < 0 ? kMissing : entry_of(data, borders.data(), entry));
  };
  ReleasedIfLarge released(64 * rows);
  std::vector<int64_t> known;  // from -1 on, where that is less work
  for (size_t entry = 0; codes && entries < rows && entry <= entries; ++entry) known.push_back(id_of(entry - 1));
  const int64_t* code = codes ? codes->data() : nullptr;
  int64_t* result = out.data();
  for (size_t row = 0; row < rows; ++row) {
    const int64_t entry = code ? code[row] : row;
    require(static_cast<size_t>(entry) + 1 <= entries, "a code is out of range");
    result[row] = known.empty() ? id_of(entry) : known[entry + 1];
  }
}

template <typename Ids, typename Number>
void ids_of_numbers(const Ids& ids, Vector<const Number> numbers, Vector<int64_t> out) {
  require(numbers.size() == out.size(), "the sizes differ");
  ReleasedIfLarge released(64 * out.size());
  char buffer[24];
  for (size_t row = 0; row < out.size(); ++row) out.data()[row] = ids.id_of(key_of(numbers.data()[row], buffer));
}

template <typename Ids>
nb::class_<Ids> bound(nb::module_& module, const char* name) {
  return nb::class_<Ids>(module, name)
      .def("of_texts", ids_of_texts<Ids>, nb::arg(), nb::arg(), nb::arg().none(), nb::arg())
      .def("of_numbers", ids_of_numbers<Ids, int64_t>)
      .def("of_numbers", ids_of_numbers<Ids, uint64_t>)
      .def("of_numbers", ids_of_numbers<Ids, double>);
}

}  // namespace

void bind_ids(nb::module_& module) {
  bound<Buckets>(module, "Buckets").def(nb::init<uint64_t>());
  bound<Vocabulary>(module, "Vocabulary").def(nb::init<Bytes, Indices, Indices, int64_t>());
}

}  // namespace feedline
