# Everything that builds and tests tacit, for a machine without root. docs/install.md has the commands.
name: tacit
channels:
  - conda-forge
  - nodefaults
dependencies:
  - c-compiler
  - cxx-compiler
  - cmake>=3.25
  - ninja
  - ccache
  - onednn=*=omp*
  - libhwy
  - openmpi
  - libjpeg-turbo
  - libpng
  - libwebp-base
  - libtiff>=4.5
  - giflib
  - libheif>=1.15
  - libavif>=0.11
  - zlib
  - minizip
  - nlohmann_json
  - yaml-cpp
  - cli11
  - fmt
  - eigen
  - wxwidgets>=3.2
  - libcurl
  - libmd
  - libutf8proc
  - xxhash
  - libfaiss=*=*_cpu  # Without CUDA or MKL
  # The Python package
  - python>=3.10
  - pip
  - nanobind>=2
  - scikit-build-core>=0.10
  - numpy
  # The tests
  - catch2
  - libboost-devel
  - benchmark
