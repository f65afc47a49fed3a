/* Written by hip-regress, with the version of the HIP library that the program will be linked to. */
#ifndef HIP_VERSION_H
#define HIP_VERSION_H

#define HIP_VERSION_MAJOR @MAJOR@
#define HIP_VERSION_MINOR @MINOR@
#define HIP_VERSION_PATCH @PATCH@
#define HIP_VERSION_GITHASH ""
#define HIP_VERSION_BUILD_ID 0
#define HIP_VERSION_BUILD_NAME ""
#define HIP_VERSION (HIP_VERSION_MAJOR * 10000000 + HIP_VERSION_MINOR * 100000 + HIP_VERSION_PATCH)
#define __HIP_HAS_GET_PCH 1

/* gcc names no platform by itself. */
#if !defined(__HIP_PLATFORM_AMD__) && !defined(__HIP_PLATFORM_NVIDIA__) && !defined(__NVCC__)
#define __HIP_PLATFORM_AMD__ 1
#endif

/* HIP 6's headers rely on this macro, which clang has since dropped. */
#if HIP_VERSION_MAJOR == 6 && defined(__HIP__) && !defined(__AMDGCN_WAVEFRONT_SIZE)
#if defined(__GFX10__) || defined(__GFX11__) || defined(__GFX12__)
#define __AMDGCN_WAVEFRONT_SIZE 32
#else
#define __AMDGCN_WAVEFRONT_SIZE 64
#endif
#endif

#endif
