#include "sass/source.h"
