"""Small files in NEON's HDF5 layout."""

import h5py
import numpy as np

MAP_INFO = b"UTM, 1.000, 1.000, 400000.00, 5800000.0, 2.0, 2.0, 33, North, WGS-84, units=Meters, 0"


def write_neon(
    path, values, wavelengths, *, chunks=(8, 8, 4), place=MAP_INFO, epsg=b"32633", **attrs
):
    """`values` are (band, row, column). `attrs` are those of the Reflectance group."""
    with h5py.File(path, "w") as file:
        group = file.create_group("SITE/Reflectance")
        group.attrs.update(attrs)
        data = group.create_dataset(
            "Reflectance_Data",
            data=values.transpose(1, 2, 0),
            chunks=chunks,
            compression="gzip" if chunks else None,
        )
        data.attrs.update(Scale_Factor=10000.0, Data_Ignore_Value=-9999.0)
        group["Metadata/Spectral_Data/Wavelength"] = wavelengths
        group["Metadata/Spectral_Data/FWHM"] = np.full(len(wavelengths), 5.5)
        group["Metadata/Coordinate_System/Map_Info"] = place
        group["Metadata/Coordinate_System/EPSG Code"] = epsg
    return path
