#pragma once

#include <tilemeans/error.hpp>

namespace tilemeans::detail {

/// The kind of a status from the CUDA runtime or driver, which number them alike.
constexpr ErrorKind classify_cuda_code(int code) noexcept {
  switch (code) {
    case 2: return ErrorKind::device_out_of_memory;
    case 214:  // Uncorrectable ECC.
    case 220:  // Uncorrectable NVLink.
    case 226:  // Contained.
    case 700:  // Illegal address.
    case 702:  // Launch timeout.
    case 710:  // Assert.
    case 714:  // Hardware stack.
    case 715:  // Illegal instruction.
    case 716:  // Misaligned address.
    case 717:  // Invalid address space.
    case 718:  // Invalid program counter.
    case 719:  // Launch failure.
    case 721:  // Tensor memory leak.
    case 810:  // MPS client terminated.
    case 911:  // External device.
    case 999:  // Unknown.
      return ErrorKind::device_fault;
    case 3:    // Initialization, as in a forked child.
    case 34:   // Stub library.
    case 35:   // Insufficient driver.
    case 46:   // Devices busy or unavailable.
    case 100:  // No device.
    case 101:  // Invalid device.
    case 209:  // No kernel image.
    case 218:  // PTX that does not compile.
    case 221:  // No PTX compiler.
    case 222:  // Unsupported PTX version.
    case 223:  // Compiling PTX is disabled.
    case 802:  // System not ready.
    case 803:  // Driver mismatch.
    case 804:  // Forward compatibility not supported.
      return ErrorKind::device_unavailable;
    case 9:    // Invalid configuration.
    case 701:  // Out of resources.
    case 720:  // Cooperative launch too large.
      return ErrorKind::launch_failure;
    default: return ErrorKind::unknown;
  }
}

}  // namespace tilemeans::detail
