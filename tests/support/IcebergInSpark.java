import java.io.File;
import java.net.URL;
import java.net.URLClassLoader;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.UUID;
import org.apache.iceberg.FileFormat;
import org.apache.iceberg.PartitionKey;
import org.apache.iceberg.PartitionSpec;
import org.apache.iceberg.Schema;
import org.apache.iceberg.SingleValueParser;
import org.apache.iceberg.StructLike;
import org.apache.iceberg.Table;
import org.apache.iceberg.data.GenericRecord;
import org.apache.iceberg.data.parquet.InternalWriter;
import org.apache.iceberg.deletes.EqualityDeleteWriter;
import org.apache.iceberg.expressions.Expressions;
import org.apache.iceberg.parquet.Parquet;
import org.apache.iceberg.types.Types;

/** What Spark's SQL cannot do. iceberg_spark_driver.py calls these. Values are in the JSON of Iceberg's spec. */
public class IcebergInSpark {
  /** The catalog's jars clash with Spark's, so it gets a class loader of its own. */
  public static void startCatalog(String classPath, String port, String warehouse, String s3) throws Exception {
    var urls = new ArrayList<URL>();
    for (String entry : classPath.split(File.pathSeparator)) {
      urls.add(new File(entry).toURI().toURL());
    }
    var loader = new URLClassLoader(urls.toArray(new URL[0]), ClassLoader.getPlatformClassLoader());
    var before = Thread.currentThread().getContextClassLoader();
    Thread.currentThread().setContextClassLoader(loader);
    try {
      var main = loader.loadClass("IcebergRestCatalog").getMethod("main", String[].class);
      main.invoke(null, (Object) new String[] {port, warehouse, s3});
    } finally {
      Thread.currentThread().setContextClassLoader(before);
    }
  }

  public static void addColumn(Table table, String name, String type) {
    table.updateSchema().addColumn(name, Types.fromPrimitiveString(type)).commit();
  }

  /** A name with a dot is a field of a struct. */
  public static void addDefault(Table table, String name, String typeName, String initial, String write) {
    var type = Types.fromPrimitiveString(typeName);
    int dot = name.lastIndexOf('.');
    var value = Expressions.lit(SingleValueParser.fromJson(type, initial)).to(type);
    String parent = dot < 0 ? null : name.substring(0, dot);
    table.updateSchema().addColumn(parent, name.substring(dot + 1), type, null, value).commit();
    table.updateSchema().updateColumnDefault(name, Expressions.lit(SingleValueParser.fromJson(type, write))).commit();
  }

  /**
   * Commit one equality delete file. Each line of rows has a value for each of the columns, and the partition has one
   * for each field of the spec. Tabs separate the values.
   */
  public static void deleteEqual(Table table, String columns, String rows, int specId, String partition)
      throws Exception {
    String[] names = columns.split(",");
    Schema schema = table.schema().select(names);
    PartitionSpec spec = table.specs().get(specId);
    var key = new PartitionKey(spec, spec.schema());
    String[] values = partition.split("\t");
    for (int i = 0; i < spec.fields().size(); i++) {
      key.set(i, SingleValueParser.fromJson(spec.partitionType().fields().get(i).type(), values[i]));
    }
    String path = table.locationProvider().newDataLocation(FileFormat.PARQUET.addExtension("eq-" + UUID.randomUUID()));
    EqualityDeleteWriter<StructLike> writer = Parquet.writeDeletes(table.io().newOutputFile(path))
        .forTable(table)
        .rowSchema(schema)
        .createWriterFunc(InternalWriter::createWriter)
        .withSpec(spec)
        .withPartition(spec.isUnpartitioned() ? null : key)
        .equalityFieldIds(Arrays.stream(names).mapToInt(name -> schema.findField(name).fieldId()).toArray())
        .buildEqualityWriter();
    try (writer) {
      for (String line : rows.split("\n")) {
        var row = GenericRecord.create(schema);
        String[] cells = line.split("\t");
        for (int i = 0; i < names.length; i++) {
          set(row, names[i], SingleValueParser.fromJson(schema.findType(names[i]), cells[i]));
        }
        writer.write(row);
      }
    }
    table.newRowDelta().addDeletes(writer.toDeleteFile()).commit();
  }

  private static void set(GenericRecord row, String name, Object value) {
    String[] parts = name.split("\\.", 2);
    if (parts.length == 1) {
      row.setField(name, value);
      return;
    }
    if (row.getField(parts[0]) == null) {
      row.setField(parts[0], GenericRecord.create(row.struct().fieldType(parts[0]).asStructType()));
    }
    set((GenericRecord) row.getField(parts[0]), parts[1], value);
  }

  /** Hadoop's own, with its checksum files, but without starting a chmod process for every file. */
  public static class LocalFiles extends org.apache.hadoop.fs.LocalFileSystem {
    public LocalFiles() {
      super(new org.apache.hadoop.fs.RawLocalFileSystem() {
        @Override
        public void setPermission(org.apache.hadoop.fs.Path path, org.apache.hadoop.fs.permission.FsPermission mode) {}
      });
    }
  }
}
