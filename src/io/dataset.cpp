#include <tilemeans/io.hpp>
