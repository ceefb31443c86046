// The CPU extensions that the native code may use. Every set gives the same bits.
#pragma once

namespace feedline {

enum class InstructionSet { kPortable, kAvx2, kAvx512 };

#ifdef __x86_64__
// Only functions with these marks use the extensions, so the library still loads on any x86-64. Of AVX-512 they use
// only what every server CPU with it has.
#define AVX2 __attribute__((target("avx2,bmi,bmi2,movbe,popcnt")))
#define AVX512 __attribute__((target("avx2,bmi,bmi2,movbe,popcnt,avx512f,avx512bw,avx512dq,avx512vl")))

inline InstructionSet best_instruction_set() {
  const bool has_avx2 =
      __builtin_cpu_supports("avx2") && __builtin_cpu_supports("bmi") && __builtin_cpu_supports("bmi2");
  const bool has_avx512 =
      __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512vl");
  return !has_avx2 ? InstructionSet::kPortable : has_avx512 ? InstructionSet::kAvx512 : InstructionSet::kAvx2;
}

template <typename Loop>
[[gnu::flatten, gnu::noinline]] AVX2 auto with_avx2(Loop loop) {
  return loop();
}

// Runs plain C++ as it is compiled for that set. BMI2's shifts, which take their count from any register, matter most.
template <typename Loop>
auto compiled_for(InstructionSet set, Loop loop) {
  return set >= InstructionSet::kAvx2 ? with_avx2(loop) : loop();
}
#else
inline InstructionSet best_instruction_set() { return InstructionSet::kPortable; }

template <typename Loop>
auto compiled_for(InstructionSet, Loop loop) {
  return loop();
}
#endif

}  // namespace feedline
