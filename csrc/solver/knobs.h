#pragma once
#include <cstdio>
#include <cstdlib>
#define KNOB(name, value) ([] { static const double k = std::getenv(#name) ? std::atof(std::getenv(#name)) : (value); return k; }())
