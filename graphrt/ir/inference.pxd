from graphrt.ir.known cimport Known
